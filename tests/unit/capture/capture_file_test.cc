#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "capture/reader.h"
#include "capture/segment.h"
#include "capture/writer.h"
#include "support.h"

namespace torchtrace {
namespace {

using testing::HasSubstr;

std::string Write(const std::vector<Record>& records, SegmentLimits limits = {}) {
  const UniqueFd file(memfd_create("capture", 0));
  CaptureWriter writer(file.get(), limits);
  for (const Record& record : records) writer.Consume(record);
  EXPECT_TRUE(writer.status().ok());
  return *ReadFile("/proc/self/fd/" + std::to_string(file.get()));
}

absl::Status Read(std::string_view bytes, RecordSink& sink, ContentLimits limits = {}) {
  const UniqueFd file(memfd_create("capture", 0));
  TT_RETURN_IF_ERROR(WriteAll(file.get(), bytes));
  lseek(file.get(), 0, SEEK_SET);
  return ReadCapture(file.get(), sink, limits);
}

// One linear that lasts the whole time, around calls of addmm that each take 7 ns and 64 bytes.
std::vector<Record> ManyCalls(Nanos calls) {
  std::vector<Record> events = {Enter(1, kLinear)};
  for (Nanos time = 10; time <= 10 * calls; time += 10) {
    events.insert(events.end(), {Enter(time, kAddmm), TensorAlloc{time + 1, kMain, 0x1000, 64},
                                 Exit(time + 7), TensorFree{time + 8, kMain, 0x1000, 64}});
  }
  events.push_back(Exit(10 * calls + 10));
  return Recording(events, 10 * calls + 20);
}

std::vector<std::string> Segments(const std::string& bytes) {
  std::vector<std::string> segments;
  for (size_t at = kFileHeaderBytes; at < bytes.size();) {
    const size_t next = std::min(bytes.find("\x89TTS", at + 1), bytes.size());
    segments.push_back(bytes.substr(at, next - at));
    at = next;
  }
  return segments;
}

void ExpectOnlyTrueCalls(const Report& report) {
  const OpRow addmm = RowOf(report.ops, "aten::addmm");
  EXPECT_EQ(addmm.total.time, static_cast<Nanos>(7 * addmm.count));
  EXPECT_EQ(addmm.total.allocated_bytes, 64 * addmm.count);
}

TEST(CaptureFile, EveryKindOfRecordComesBack) {
  const std::vector<Record> records = {
      CaptureInfo{5, 1'700'000'000 * kSecond, "host", "1.2.3", 900, {1, 2, 3, 4, 5}, "step", 0},
      ProcessStart{
          6, kProcess, 100, std::string("a\0\xff", 3), {RankSource::kSlurm, 0, 8, 0, true}},
      Sample{6, kWorker, 1, 2, 3, 4, 5, {}, {}, true, true, true, true, 100},
      Beat{6, kMain, StepSource::kModule, {}, true},
      Spending{6, kProcess, 7},
      CpuAllowance{kProcess, 2, 500, "/job", "train.py:3"},
      SourceChange{7, kProcess, Source::kTensorAllocations, true},
      Name{kAddmm, "aten::addmm"},
      OpEnter{.time = 20, .thread = kMain, .name = kAddmm, .id = 77, .weight = 3},
      StackFrame{.id = StackId{1}, .file = kAddmm, .line = 3},
      StackFrame{StackId{2}, StackId{1}, kAddmm, kAddmm, 4, true},
      Context{ContextId{7}, StackId{2}, kAddmm},
      Inputs{InputsId{1},
             {{ArgumentKind::kTensor, 6, {2, 3}}, {}, {ArgumentKind::kIntegers, 0, {-1}}}},
      OpEnter{20, kMain, kAddmm, 78, 1, false, OpKind::kBackward, ContextId{7}, InputsId{1}, 77,
              kAddmm},
      ThreadName{kWorker, "worker"},
      OpEnter{.time = 19, .thread = kWorker, .name = kAddmm, .id = 5},
      TensorAlloc{21, kWorker, UINT64_MAX, 1 << 30},
      TensorFree{22, kMain, 8, 0},
      OpEnter{.time = 22,
              .thread = kMain,
              .id = 6,
              .kind = OpKind::kGpuLaunch,
              .correlation = 0,
              .may_run_nothing = true},
      TensorAlloc{22, kMain, 512, 1024, ContextId{7}, {{1, 3}, 2048, 4096}},
      Storage{.time = 22, .thread = kMain, .address = 512, .bytes = 1024, .device = {1, 3}},
      PoolExhausted{22, kMain, 1 << 30, ContextId{7}, {{1, 3}, 2048, 4096}},
      Pinned{22, kMain, 4096, 8192, ContextId{7}},
      GpuWork{9,
              kProcess,
              4,
              kAddmm,
              UINT32_MAX,
              WorkKind::kCopy,
              true,
              1,
              2,
              3,
              4,
              {5, 6, 7},
              {8, 9, 10},
              11,
              12},
      GpuWorkDropped{kProcess, 3},
      OpExit{23, kMain, Ending::kThrew},
      OrphanExit{24, kMain, kAddmm},
      Loss{30, 4, 1234},
      ThreadEnd{31, kWorker},
      Notice{"words"},
      ProcessEnd{40, kProcess},
      CaptureEnd{41}};
  RecordList read;
  ASSERT_TRUE(Read(Write(records), read).ok());
  EXPECT_EQ(read.records, records);
}

TEST(CaptureFile, SegmentBoundariesChangeNothing) {
  ReportBuilder builder;
  ASSERT_TRUE(Read(Write(ManyCalls(100), {.bytes = 1}), builder).ok());
  const Report report = builder.Build();
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").count, 100U);
  EXPECT_EQ(RowOf(report.ops, "aten::linear").total, (Usage{1009, 6400, 6400}));
  EXPECT_EQ(report.coverage.TracedShare(), 1);
  EXPECT_THAT(report.coverage.warnings, testing::IsEmpty());
}

TEST(CaptureFile, EachSegmentDecodesAlone) {
  const std::vector<std::string> segments = Segments(Write(ManyCalls(100), {.bytes = 300}));
  ASSERT_GT(segments.size(), 5U);
  for (size_t i = 1; i + 2 < segments.size(); ++i) {  // Those that lie inside the linear.
    ReportBuilder builder;
    ASSERT_TRUE(Read(EncodeFileHeader() + segments[i], builder).ok());
    const Report report = builder.Build();
    EXPECT_GT(RowOf(report.ops, "aten::addmm").count, 0U);
    ExpectOnlyTrueCalls(report);
    EXPECT_EQ(RowOf(report.partial_ops, "aten::linear").count, 1U);
    EXPECT_EQ(report.outside_ops.time, 0);
    EXPECT_EQ(report.coverage.processes.at(0).command, "python train.py");
    EXPECT_EQ(report.coverage.warnings.size(), 2U);
  }
}

TEST(CaptureFile, DamageToAnyByteCostsOneSegmentAndIsReported) {
  const std::string intact = Write(ManyCalls(40), {.bytes = 300});
  for (size_t at = 0; at < intact.size(); ++at) {
    std::string damaged = intact;
    damaged[at] ^= 0x10;
    ReportBuilder builder;
    ASSERT_EQ(Read(damaged, builder).ok(), at >= kFileHeaderBytes) << at;
    if (at < kFileHeaderBytes) continue;
    const Report report = builder.Build();
    EXPECT_EQ(report.coverage.warnings.size(), 1U) << at;
    EXPECT_GE(RowOf(report.ops, "aten::addmm").count, 28U) << at;
    ExpectOnlyTrueCalls(report);
  }
}

TEST(CaptureFile, AMissingSegmentLowersCoverage) {
  const std::vector<std::string> segments = Segments(Write(ManyCalls(100), {.bytes = 300}));
  std::string bytes = EncodeFileHeader();
  for (size_t i = 0; i < segments.size(); ++i) bytes += i == 3 ? "" : segments[i];
  ReportBuilder builder;
  ASSERT_TRUE(Read(bytes, builder).ok());
  const Coverage coverage = builder.Build().coverage;
  EXPECT_GT(coverage.time.untraced, 0);
  EXPECT_EQ(coverage.time.traced + coverage.time.untraced, 1020);
  EXPECT_EQ(coverage.process_count, 1U);
}

TEST(CaptureFile, ACutAnywhereGivesAWarningOrAnError) {
  const std::string intact = Write(ManyCalls(40), {.bytes = 300});
  for (size_t size = 0; size < intact.size(); ++size) {
    ReportBuilder builder;
    const absl::Status status = Read(intact.substr(0, size), builder);
    EXPECT_TRUE(status.ok() ? !builder.Build().coverage.warnings.empty()
                            : !RemedyOf(status).empty());
    ExpectOnlyTrueCalls(builder.Build());
  }
}

TEST(CaptureFile, ANewerVersionIsRefusedByName) {
  RecordList read;
  EXPECT_THAT(CauseOf(Read(EncodeFileHeader(kFormatVersion + 1), read)),
              HasSubstr("format version " + std::to_string(kFormatVersion + 1)));
}

TEST(CaptureFile, WhatIsOverALimitIsRefusedByName) {
  const auto cause = [](const std::vector<Record>& events, ContentLimits limits) {
    RecordList read;
    const absl::Status status = Read(Write(Recording(events)), read, limits);
    return status.ok() ? "" : std::string(CauseOf(status));
  };
  const Record second = ProcessStart{1, ProcessId{2}};
  EXPECT_THAT(cause({second}, {.live_processes = 1}), HasSubstr("1 processes at once"));
  EXPECT_EQ(cause({ProcessEnd{1, kProcess}, second}, {.live_processes = 1}), "");
  EXPECT_THAT(cause({Exit(1), Exit(2, kWorker)}, {.live_threads = 1}), HasSubstr("threads"));
  EXPECT_EQ(cause({Exit(1), ThreadEnd{1, kMain}, Exit(2, kWorker)}, {.live_threads = 1}), "");
  EXPECT_THAT(cause({Notice{"a"}, Notice{"b"}}, {.notices = 1}), HasSubstr("warnings"));
  EXPECT_THAT(cause({Enter(1, kAddmm)}, {.definition_bytes = 100}), HasSubstr("of names"));
}

TEST(CaptureFile, ALongTextIsCutAndALongListIsDamage) {
  RecordList read;
  const HeapUsage heap{.stacks = std::vector<StackShare>(kMaxListNumbers)};
  ASSERT_TRUE(Read(Write(Recording({Notice{std::string(1 << 20, 'x')}, heap})), read).ok());
  EXPECT_EQ(read.All<Notice>().at(0).text.size(), kMaxTextBytes);
  EXPECT_THAT(read.All<HeapUsage>(), testing::IsEmpty());
  EXPECT_EQ(read.All<FileGap>().size(), 1U);
}

TEST(CaptureFile, TheSearchForASegmentEndsAfterTooMuchDamage) {
  const std::string header = EncodeSegment({.records = std::string(8 << 20, 'x')})->substr(0, 48);
  const std::string intact = Write(ManyCalls(1)).substr(kFileHeaderBytes);
  for (const int headers : {100, 200}) {
    std::string bytes = EncodeFileHeader();
    for (int i = 0; i < headers; ++i) bytes += header;
    RecordList read;
    EXPECT_EQ(Read(bytes + intact, read).ok(), headers == 100);
  }
}

TEST(CaptureFile, AFailedWriteIsKept) {
  const UniqueFd read_only = *OpenForReading("/dev/null");
  EXPECT_FALSE(CaptureWriter(read_only.get()).status().ok());
}

TEST(RecordCodec, UnknownRecordsAndFieldsAreSkipped) {
  RecordList read;
  const std::string unknown_record("\xfa\x7f\x01\x00", 4);
  const std::string exit_with_field_15("\x12\x04\x08\x0a\x78\x01", 6);
  ASSERT_TRUE(DecodeRun(unknown_record + exit_with_field_15, read).ok());
  EXPECT_EQ(read.records, std::vector<Record>{OpExit{.time = 5}});
}

TEST(RecordCodec, MalformedRecordsAreErrors) {
  RecordList read;
  EXPECT_FALSE(DecodeRun("\x12\x7f\x08", read).ok());
  EXPECT_FALSE(DecodeRun("\x12\x02\x08\x01", read).ok());  // A time of -1.
  EXPECT_THAT(read.records, testing::IsEmpty());
}

}  // namespace
}  // namespace torchtrace
