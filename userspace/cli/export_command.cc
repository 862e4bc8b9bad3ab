// torchtrace export FILE --format FORMAT -o OUT
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>

#include "analysis/call_tree.h"
#include "analysis/metric.h"
#include "cli/capture_file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/export_target.h"
#include "cli/rank_export.h"
#include "output/chrome_trace.h"
#include "output/export_format.h"
#include "output/flame_graph.h"
#include "output/folded.h"
#include "output/gpu_output.h"
#include "output/html_report.h"
#include "output/memory_json.h"
#include "output/memory_snapshot.h"
#include "output/pprof.h"
#include "output/report_csv.h"
#include "output/report_table.h"
#include "output/tensorboard.h"

namespace torchtrace {
namespace {

absl::Status NothingToExport(std::string_view cause, std::string_view remedy) {
  return Problem(absl::StatusCode::kFailedPrecondition, fmt::format("nothing to export: {}", cause),
                 remedy);
}

class Exporter {
 public:
  Exporter(const ExportCommand& command, Metric metric, const Survey& survey, CaptureSource source)
      : command_(command), metric_(metric), survey_(survey), source_(source) {}

  absl::Status Export(ExportFormat format) const {
    if (format == ExportFormat::kTensorboard) return ExportTensorboard();
    const bool gzip = format == ExportFormat::kPprof || command_.output.ends_with(".gz");
    TT_ASSIGN_OR_RETURN(
        const std::unique_ptr<ExportFile> file,
        ExportFile::Create(command_.output, gzip ? Compression::kGzip : Compression::kNone));
    TT_RETURN_IF_ERROR(Write(format, file->stream()));
    TT_RETURN_IF_ERROR(file->Keep());
    if (command_.output != kStandardOutput) Say("wrote " + command_.output);
    return absl::OkStatus();
  }

 private:
  absl::Status ExportTensorboard() const {
    const auto make_file = [&](const std::string& name) {
      return CreateTraceFile(command_.output, name);
    };
    TT_ASSIGN_OR_RETURN(const size_t traces, WriteTensorboardTraces(survey_, source_, make_file));
    if (traces == 0) return NoCalls();
    Say(fmt::format("wrote {} in {}", FormatCountOf(traces, "trace"), command_.output));
    return absl::OkStatus();
  }

  absl::Status Write(ExportFormat format, ByteStream& out) const {
    if (format == ExportFormat::kChrome) {
      TT_ASSIGN_OR_RETURN(const uint64_t calls, WriteChromeTrace(survey_, source_, out));
      return calls > 0 ? absl::OkStatus() : NoCalls();
    }
    if (format == ExportFormat::kHtml) return WriteHtmlReport(survey_, source_, metric_, out);
    if (format == ExportFormat::kCsv) return WriteRows(out);
    if (format == ExportFormat::kMemoryTimeline) return WriteTimeline(out);
    if (format == ExportFormat::kSnapshot) return WriteSnapshot(out);
    TT_ASSIGN_OR_RETURN(const CallTree tree, IsOfMemory(metric_) ? BuildMemoryTree() : BuildTree());
    if (format == ExportFormat::kFolded) WriteFolded(tree, metric_, out);
    if (format == ExportFormat::kFlameGraph) WriteFlameGraph(tree, metric_, Subject(), out);
    if (format == ExportFormat::kPprof) WritePprof(tree, metric_, survey_.coverage, out);
    return absl::OkStatus();
  }

  absl::Status WriteRows(ByteStream& out) const {
    ReportBuilder builder(command_.query.grouping, survey_.scope);
    TT_RETURN_IF_ERROR(source_(builder));
    const Report report = builder.Build();
    if (report.ops.empty()) return report.partial_ops.empty() ? NoCalls() : OnlyPartialCalls();
    static const std::map<Metric, Measure> orders = {
        {Metric::kCpu, Measure::kSelfTime},
        {Metric::kGpu, Measure::kSelfGpuTime},
        {Metric::kAllocated, Measure::kSelfAllocated},
        {Metric::kGpuAllocated, Measure::kSelfGpuAllocated}};
    WriteReportCsv(report, {.sort_by = orders.at(metric_)}, out);
    Usage in_partial_calls;
    for (const OpRow& row : report.partial_ops) in_partial_calls += row.self;
    SayWhatIsLeftOut(in_partial_calls, report.outside_ops, report.estimated);
    return absl::OkStatus();
  }

  absl::Status WriteTimeline(ByteStream& out) const {
    constexpr size_t kDetail = 20'000;
    TT_ASSIGN_OR_RETURN(const MemoryReport report, BuildMemoryReport(survey_, source_, kDetail));
    if (report.devices.empty()) return NoTensors();
    for (const DeviceMemory& device : report.devices) {
      if (command_.pid && device.process.pid != static_cast<uint32_t>(*command_.pid)) continue;
      if (!command_.device.empty() && NameOf(device.device) != command_.device) continue;
      if (!command_.pid && command_.device.empty() && report.devices.size() > 1)
        Say(fmt::format("this is the timeline of PID {} on {}. --pid and --device choose another",
                        device.process.pid, NameOf(device.device)));
      SayIfLowerBound(device);
      out.Write(FormatMemoryTimeline(device, survey_.coverage.info));
      return absl::OkStatus();
    }
    return NothingToExport(
        fmt::format("{} has no tensors {}{}",
                    command_.pid ? fmt::format("PID {}", *command_.pid) : "the job",
                    command_.device.empty() ? "" : fmt::format("on {} ", command_.device), Where()),
        "`torchtrace memory FILE` lists the processes and devices that have.");
  }

  absl::Status WriteSnapshot(ByteStream& out) const {
    TT_ASSIGN_OR_RETURN(const SnapshotExport written, WriteMemorySnapshot(survey_, source_, out));
    if (written.devices.empty()) return NoTensors();
    if (written.devices.size() > 1)
      Say(fmt::format("its devices are, from 0: {}", fmt::join(written.devices, ", ")));
    if (written.is_cut) {
      Say(fmt::format("it has each process's last {} storages. --steps chooses others",
                      FormatCount(kMaxSnapshotLives)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<CallTree> BuildMemoryTree() const {
    TT_ASSIGN_OR_RETURN(const MemoryReport report, BuildMemoryReport(survey_, source_));
    CallTree tree = report.TreeOf(metric_);
    if (IsOfHost(metric_)) return CheckHostTree(report, std::move(tree));
    if (tree.nodes.size() == 1) return NoTensors();
    for (const DeviceMemory& device : report.devices) SayIfLowerBound(device);
    return tree;
  }

  absl::StatusOr<CallTree> CheckHostTree(const MemoryReport& report, CallTree tree) const {
    if (command_.query.steps || !command_.query.label.empty())
      Say("--steps and --label do not apply to this metric, which is of the whole recording");
    if (tree.nodes.size() > 1) return tree;
    if (metric_ == Metric::kResident)
      return NothingToExport("no new page stayed resident",
                             "Record while the job grows, and for longer.");
    const bool has_heap =
        std::any_of(report.hosts.begin(), report.hosts.end(),
                    [](const ProcessHistory& host) { return host.heap.has_value(); });
    if (!has_heap) return NothingToExport("the capture has no malloc calls", "Record with --heap.");
    return NothingToExport("too few bytes were allocated for any to be sampled",
                           "Record for longer.");
  }

  static void SayIfLowerBound(const DeviceMemory& device) {
    if (!device.peak_is_lower_bound) return;
    Say(fmt::format("for a part of the time, the older tensors of PID {} were not counted",
                    device.process.pid));
  }

  absl::Status NoTensors() const {
    return NothingToExport(fmt::format("no tensor was seen alive {}", Where()),
                           "Record while the job works, or select more of the recording.");
  }

  absl::StatusOr<CallTree> BuildTree() const {
    CallTreeBuilder builder(survey_.scope);
    TT_RETURN_IF_ERROR(source_(builder));
    CallTree tree = builder.Build(metric_);
    if (IsSampled(metric_) && tree.nodes.size() == 1)
      return NothingToExport(fmt::format("no sample fell {}", Where()),
                             "Record for longer, while the job works.");
    if (metric_ == Metric::kGpu && tree.nodes.size() == 1)
      return NothingToExport(fmt::format("nothing ran on a GPU {}", Where()),
                             "Record while the job works.");
    if (metric_ == Metric::kGpuAllocated && tree.root().total.gpu.allocated_bytes == 0)
      return NothingToExport(fmt::format("no op allocated GPU memory {}", Where()),
                             "For the CPU's, use --metric allocated.");
    if (tree.nodes.size() == 1) return tree.partial_calls > 0 ? OnlyPartialCalls() : NoCalls();
    SayWhatIsLeftOut(tree.in_partial_calls, tree.outside_ops, tree.estimated);
    if (metric_ == Metric::kAllocated && tree.root().total.allocated_bytes == 0) {
      return NothingToExport(
          fmt::format("no op allocated CPU tensor memory {}", Where()),
          "Views and in-place ops allocate none. Use --metric cpu, or record more of the job.");
    }
    if (metric_ == Metric::kCpu && tree.root().total.time < kMicrosecond) {
      return NothingToExport(fmt::format("the ops {} took less than a microsecond", Where()),
                             "Record more of the job.");
    }
    return tree;
  }

  void SayWhatIsLeftOut(const Usage& in_partial_calls, const Usage& outside_ops,
                        bool estimated) const {
    if (const uint64_t amount = AmountOf(in_partial_calls, metric_); amount > 0) {
      Say(fmt::format("left out, as from the report's rows: {} in calls seen only in part",
                      FormatAmount(amount, metric_)));
    }
    if (const uint64_t bytes = IsTime(metric_) ? 0 : AmountOf(outside_ops, metric_); bytes > 0) {
      Say(fmt::format("left out, as from the report's rows: {} allocated outside any op",
                      FormatBytes(bytes)));
    }
    if (estimated) Say("counts, times and bytes are estimates");
  }

  absl::Status NoCalls() const {
    if (survey_.coverage.info.budget == 0U && survey_.coverage.samples > 0) {
      return NothingToExport("with --budget 0 there are samples, and no calls",
                             "Export a flame graph with --metric wall, or record with a budget.");
    }
    return NothingToExport(fmt::format("no op ran {}", Where()),
                           survey_.scope.steps
                               ? "Select other steps with --steps, or record for longer."
                               : "The job was idle, blocked, outside PyTorch or in one long op. "
                                 "Record while it works, and for longer.");
  }

  absl::Status OnlyPartialCalls() const {
    return NothingToExport(fmt::format("no op ran from start to end {}", Where()),
                           "Record for longer, or use --format chrome, which shows the calls that "
                           "were seen in part.");
  }

  std::string Where() const {
    const Scope& scope = survey_.scope;
    return fmt::format("{}in the {}",
                       scope.label.empty() ? "" : fmt::format("under '{}' ", scope.label),
                       scope.steps ? "selected steps" : "recording");
  }

  std::string Subject() const {
    const Coverage& coverage = survey_.coverage;
    std::string text = FormatTitle(coverage);
    if (survey_.scope.steps)
      text += ", " + FormatCountOf(survey_.steps.summary.count, "step") + " selected";
    if (!survey_.scope.label.empty()) text += ", under the label " + survey_.scope.label;
    if (coverage.lost_events > 0)
      text += ", " + FormatCountOf(coverage.lost_events, "event") + " lost";
    return text;
  }

  const ExportCommand& command_;
  Metric metric_;
  const Survey& survey_;
  CaptureSource source_;
};

}  // namespace

absl::StatusOr<int> Run(const ExportCommand& command) {
  if (!command.other_ranks.empty()) return ExportRanks(command);
  TT_ASSIGN_OR_RETURN(const ExportFormat format, ParseExportFormat(command.format));
  TT_ASSIGN_OR_RETURN(const Metric metric, ParseMetric(command.metric));
  TT_ASSIGN_OR_RETURN(CaptureFile file, CaptureFile::Open(command.file));
  std::error_code ignored;
  if (std::filesystem::equivalent(command.file, command.output, ignored)) {
    return Problem(absl::StatusCode::kFailedPrecondition, command.output + " is the capture itself",
                   "Use -o to name another file.");
  }
  const auto source = [&](RecordSink& sink) { return file.Read(sink); };
  TT_ASSIGN_OR_RETURN(const Survey survey, SurveyCapture(command.query, source));
  SayExportWarnings(survey.coverage);
  if (metric == Metric::kGpu && !survey.coverage.has_gpu_times) {
    return Problem(absl::StatusCode::kNotFound,
                   "the capture has no GPU time, which the metric gpu needs", kHowToGetKernelTimes);
  }
  TT_RETURN_IF_ERROR(Exporter(command, metric, survey, source).Export(format));
  return kExitDone;
}

}  // namespace torchtrace
