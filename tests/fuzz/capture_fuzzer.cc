// The file is built from chosen records, and its checksums are taken after they have been damaged.
// Changing a real file's bytes would seldom get past the first checksum.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "base/file.h"
#include "capture/reader.h"
#include "capture/segment.h"
#include "chosen_records.h"
#include "fuzzers.h"
#include "output/chrome_trace.h"
#include "output/flame_graph.h"
#include "output/folded.h"
#include "output/html_report.h"
#include "output/memory_json.h"
#include "output/memory_snapshot.h"
#include "output/memory_text.h"
#include "output/pprof.h"
#include "output/report_csv.h"
#include "output/report_json.h"
#include "output/report_table.h"
#include "output/tensorboard.h"

namespace torchtrace {
namespace {

class NullFile final : public PendingFile {
 public:
  ByteStream& stream() override { return stream_; }
  absl::Status Keep() override { return stream_.Finish(); }

 private:
  UniqueFd fd_{open("/dev/null", O_WRONLY | O_CLOEXEC)};
  ByteStream stream_{fd_.get(), Compression::kNone};
};

void MaybeDamage(Choices& input, std::string& bytes) {
  while (!bytes.empty() && input.OneIn(16))
    bytes.replace(input.Below(bytes.size()), input.Below(3), input.Bytes(input.Below(4)));
}

// So that most chosen records find their process and their definitions.
void AppendOpening(Choices& input, RecordChooser& chooser, RecordEncoder& encoder) {
  encoder.Append(input.OneIn(4) ? chooser.Make<CaptureInfo>()
                                : CaptureInfo{.budget = input.OneIn(2) ? std::optional(50'000U)
                                                                       : std::nullopt});
  for (uint32_t id = 1; id < RecordChooser::kFewIds; ++id) {
    encoder.Append(Name{NameId{id}, input.Text()});
    if (id % 2 == 0) continue;  // The rest are the input's to define.
    const NameId other{std::max(id - 1, 1U)};
    encoder.Append(StackFrame{StackId{id}, StackId{id / 2}, NameId{id}, other, id, id % 3 == 0,
                              static_cast<FrameKind>(id / 3)});
    encoder.Append(Context{ContextId{id}, StackId{id}, id > 4 ? other : NameId::kNone});
  }
  encoder.Append(ProcessStart{0, ProcessId{1}, 1, "python"});
  for (const Source source : {Source::kOps, Source::kTensorAllocations, Source::kGpuWork})
    encoder.Append(SourceChange{0, ProcessId{1}, source, !input.OneIn(8)});
}

// A pattern that repeats makes steps and growth from a few bytes.
void AppendRepeated(Choices& input, RecordChooser& chooser, RecordEncoder& encoder) {
  const size_t rounds = input.Below(12);
  const Choices start = input;
  for (size_t round = 1; round <= rounds; ++round) {
    input = start;
    for (size_t left = input.Below(8); left > 0; --left) {
      Record record = chooser.Next();
      if (auto* made = std::get_if<TensorAlloc>(&record)) made->address += round << 8;
      if (auto* host = std::get_if<HostMemory>(&record)) {
        for (uint64_t& bytes : host->breakdown.rss.values) bytes *= round << 20;
      }
      encoder.Append(record);
    }
  }
}

std::string ChooseFile(Choices& input) {
  const Definitions none;
  RecordEncoder encoder(none);
  RecordChooser chooser(input);
  std::string file = EncodeFileHeader();
  Segment segment;
  const auto end_segment = [&] {
    segment.end = chooser.now();
    segment.records = encoder.TakeRun();
    MaybeDamage(input, segment.records);
    std::string bytes = *EncodeSegment(segment);
    MaybeDamage(input, bytes);
    file += bytes;
    AppendOpening(input, chooser, encoder);
    segment = {.sequence = input.OneIn(4) ? input.Number(4) : segment.sequence + 1,
               .start = segment.end,
               .restated = encoder.TakeRun()};
  };
  const bool is_whole = !input.OneIn(4);
  AppendOpening(input, chooser, encoder);
  while (input.has_more()) {
    const size_t choice = input.Below(64);
    if (choice == 63) end_segment();
    if (choice >= 56) AppendRepeated(input, chooser, encoder);
    encoder.Append(chooser.Next());
  }
  if (is_whole) encoder.Append(CaptureEnd{chooser.now()});
  end_segment();
  return file;
}

Query ChooseQuery(Choices& input) {
  const uint8_t groups = input.Byte();
  Query query{.grouping = {.shapes = (groups & 1) != 0,
                           .stack_depth = (groups & 2) != 0 ? kWholeStack : 0,
                           .module = (groups & 4) != 0,
                           .thread = (groups & 8) != 0,
                           .process = (groups & 16) != 0}};
  if (input.OneIn(8)) query.label = input.Text();
  if (input.OneIn(8)) query.step_on = input.Text();
  if (input.OneIn(8)) query.steps = {.first = input.Below(2)};
  return query;
}

void PrintReports(const Query& query, size_t width, CaptureSource source) {
  ReportBuilder builder = FirstPass(query);
  source(builder).IgnoreError();
  const absl::StatusOr<Report> report = FinishReport(builder, query, source);
  if (!report.ok()) return;
  FormatReportTable(*report, {}, width);
  FormatReportJson(*report, {});
  WriteReportCsv(*report, {}, NullFile().stream());
}

void ExportTree(const CallTree& tree, Metric metric, const Survey& survey) {
  if (tree.nodes.size() == 1) return;
  WriteFolded(tree, metric, NullFile().stream());
  WriteFlameGraph(tree, metric, "a job", NullFile().stream());
  WritePprof(tree, metric, survey.coverage, NullFile().stream());
}

void PrintMemory(const Survey& survey, Metric metric, size_t width, CaptureSource source) {
  const absl::StatusOr<MemoryReport> report = BuildMemoryReport(survey, source, 4);
  if (!report.ok()) return;
  FormatMemoryText(*report, 8, width);
  FormatMemoryJson(*report, kUnlimited);
  for (const DeviceMemory& device : report->devices)
    FormatMemoryTimeline(device, survey.coverage.info);
  ExportTree(report->TreeOf(metric), metric, survey);
}

enum class Output { kReport, kTreeOrMemory, kChrome, kTensorboard, kSnapshot, kHtml };

void Export(Output output, Metric metric, size_t width, const Survey& survey,
            CaptureSource source) {
  if (output == Output::kChrome) {
    WriteChromeTrace(survey, source, NullFile().stream()).IgnoreError();
  } else if (output == Output::kHtml) {
    WriteHtmlReport(survey, source, metric, NullFile().stream()).IgnoreError();
  } else if (output == Output::kSnapshot) {
    WriteMemorySnapshot(survey, source, NullFile().stream()).IgnoreError();
  } else if (output == Output::kTensorboard) {
    const auto make_file = [](const std::string&) -> absl::StatusOr<std::unique_ptr<PendingFile>> {
      return std::make_unique<NullFile>();
    };
    WriteTensorboardTraces(survey, source, make_file).IgnoreError();
  } else if (IsOfMemory(metric)) {
    PrintMemory(survey, metric, width, source);
  } else {
    CallTreeBuilder builder(survey.scope);
    source(builder).IgnoreError();
    ExportTree(builder.Build(metric), metric, survey);
  }
}

struct KeptRecords final : RecordSink {
  void Consume(const Record& record) override { records.push_back(record); }
  std::vector<Record> records;
};

}  // namespace

void FuzzCapture(Choices input) {
  using enum Output;
  const Output output =
      input.Among(std::array{kReport, kReport, kTreeOrMemory, kTreeOrMemory, kTreeOrMemory, kChrome,
                             kTensorboard, kSnapshot, kHtml});
  const auto metric = static_cast<Metric>(input.Below(size_t(Metric::kHeapAllocated) + 1));
  const size_t width = 20 + input.Byte();
  const Query query = ChooseQuery(input);
  const UniqueFd file(memfd_create("capture", 0));
  if (!WriteAll(file.get(), ChooseFile(input)).ok() || lseek(file.get(), 0, SEEK_SET) != 0)
    std::abort();
  KeptRecords read;
  if (!ReadCapture(file.get(), read).ok()) return;
  const auto source = [&](RecordSink& sink) {
    for (const Record& record : read.records) sink.Consume(record);
    return absl::OkStatus();
  };
  if (output == kReport) return PrintReports(query, width, source);
  if (const absl::StatusOr<Survey> survey = SurveyCapture(query, source); survey.ok())
    Export(output, metric, width, *survey, source);
}

}  // namespace torchtrace
