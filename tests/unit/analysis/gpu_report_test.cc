#include "analysis/gpu_report.h"

#include "analysis/memory_report.h"
#include "support.h"

namespace torchtrace {
namespace {

constexpr NameId kLaunchName{10};
constexpr NameId kGemm{11};
constexpr NameId kAllReduce{12};
constexpr NameId kCopyName{13};
constexpr NameId kSyncName{14};
constexpr Device kGpu{1, 0};

class GpuReportTest : public testing::Test {
 protected:
  void Begin(Nanos time, NameId name, OpKind kind = OpKind::kOperator,
             std::optional<uint32_t> correlation = {}) {
    events.emplace_back(OpEnter{.time = time,
                                .thread = kMain,
                                .name = name,
                                .id = ++last_id,
                                .kind = kind,
                                .correlation = correlation});
  }
  void End(Nanos time) { events.push_back(Exit(time)); }
  void Launch(Nanos time, uint32_t correlation, OpKind kind = OpKind::kGpuLaunch) {
    Begin(time, kLaunchName, kind, correlation);
    End(time + 1);
  }
  void Run(Nanos start, Nanos end, uint32_t correlation, NameId name = kGemm) {
    events.emplace_back(GpuWork{start, kProcess, end - start, name, correlation});
  }
  Report Result() const { return ReportOf(Recording(events)); }

  uint64_t last_id = 0;
  std::vector<Record> events = {Name{kLaunchName, "cudaLaunchKernel"},
                                Name{kGemm, "gemm"},
                                Name{kAllReduce, "ncclDevKernel_AllReduce"},
                                Name{kCopyName, "cudaMemcpyAsync"},
                                Name{kSyncName, "cudaStreamSynchronize"},
                                SourceChange{0, kProcess, Source::kGpuWork, true}};
};

TEST_F(GpuReportTest, WorkOfAnUnknownKindIsSkipped) {
  Run(20, 30, 0);
  events.emplace_back(GpuWork{40, kProcess, 50, kGemm, 1, WorkKind{9}});
  EXPECT_EQ(Result().gpu.time, 10);
}

TEST_F(GpuReportTest, WorkCountsOnceWhetherItComesBeforeOrAfterItsOpEnds) {
  Begin(0, kLinear);
  Begin(1, kAddmm);
  Begin(2, kAddmm);  // It merges into its parent.
  Launch(3, 0);
  Launch(5, 1);
  Run(50, 70, 1);
  for (const Nanos time : {10, 11, 12}) End(time);
  Run(20, 50, 0);
  const Report report = Result();
  const OpRow addmm = RowOf(report.ops, "aten::addmm");
  EXPECT_EQ(std::tuple(addmm.count, addmm.self.gpu.time, addmm.total.gpu.time),
            std::tuple(1, 50, 50));
  const OpRow linear = RowOf(report.ops, "aten::linear");
  EXPECT_EQ(std::tuple(linear.self.gpu.time, linear.total.gpu.time, linear.total.gpu.launches),
            std::tuple(0, 50, 2));
  EXPECT_THAT(report.coverage.warnings, testing::IsEmpty());
}

TEST_F(GpuReportTest, AnOpThatWasSeenInPartKeepsItsWorkOutOfTheRows) {
  Begin(0, kLinear);
  Launch(1, 7);
  Run(5, 15, 7);
  const Report report = Result();
  EXPECT_EQ(RowOf(report.partial_ops, "aten::linear").self.gpu.time, 10);
  EXPECT_EQ(RowOf(report.ops, "aten::linear").name, "");
}

TEST_F(GpuReportTest, AGraphIsAnsweredManyTimesAndStrangersAreCountedApart) {
  Launch(1, 7, OpKind::kGpuGraphLaunch);
  Launch(3, 8);
  Run(10, 20, 7);
  Run(20, 30, 7);
  Run(30, 35, 99);
  const Report report = Result();
  EXPECT_EQ(RowOf(report.ops, "cudaLaunchKernel").self.gpu.time, 20);
  EXPECT_EQ(std::tuple(report.gpu.time, report.gpu.unlaunched, report.gpu.unlaunched_time),
            std::tuple(25, 1, 5));
  EXPECT_EQ(report.coverage.launches.unanswered(), 1);
}

TEST_F(GpuReportTest, OverlapCountsOnceAndGapsGoToTheHostsCalls) {
  Launch(1, 1);
  Begin(110, kLinear);
  End(150);
  Run(200, 260, 0, kAllReduce);
  Run(10, 100, 1);
  Run(190, 220, 0);
  Run(50, 60, 0);
  const DeviceRow device = Result().gpu.devices.at(0);
  EXPECT_EQ(std::tuple(device.busy, device.idle, device.compute), std::tuple(160, 90, 120));
  EXPECT_EQ(std::tuple(device.communication, device.exposed_communication), std::tuple(60, 40));
  ASSERT_EQ(device.gaps.size(), 2);
  EXPECT_EQ(std::tuple(device.gaps[0].during, device.gaps[0].time), std::tuple("", 50));
  EXPECT_EQ(std::tuple(device.gaps[1].during, device.gaps[1].time), std::tuple("aten::linear", 40));
}

TEST_F(GpuReportTest, ACopyAndTheSyncAfterItAreOneWait) {
  for (const bool syncs : {false, true}) {
    const Nanos start = syncs ? 100 : 0;
    Begin(start, kLinear);
    Begin(start, kCopyName, OpKind::kGpuTransfer);
    End(start + 30);
    if (syncs) Begin(start + 31, kSyncName, OpKind::kGpuWait);
    if (syncs) End(start + 33);
    End(start + 40);
  }
  const Report report = Result();
  EXPECT_EQ(RowOf(report.ops, "aten::linear").total.gpu.wait, 32);
  ASSERT_EQ(report.gpu.waits.size(), 1);
  EXPECT_EQ(std::tuple(report.gpu.waits[0].count, report.gpu.waits[0].time), std::tuple(1, 32));
}

TEST(GpuMemory, TheAllocatorsTotalStandsWhereNoStorageOwnsABlock) {
  const std::vector<Record> records =
      Recording({SourceChange{0, kProcess, Source::kTensorAllocations, true},
                 Storage{.time = 1,
                         .thread = {kProcess, 0},
                         .address = 0x1000,
                         .bytes = 512,
                         .facts = {.category = Category::kParameter},
                         .device = kGpu},
                 Census{1, kProcess, 1},
                 TensorFree{.time = 5,
                            .thread = kMain,
                            .address = 0x9000,
                            .bytes = 4096,
                            .pool = {kGpu, 512, 8192}}});
  const RecordSource source{records};
  const DeviceMemory device =
      BuildMemoryReport(SurveyCapture({}, source).value(), source).value().devices.at(0);
  EXPECT_EQ(std::tuple(device.device, device.peak().moment.bytes, device.peak_is_lower_bound),
            std::tuple(kGpu, 4608, false));
  EXPECT_EQ(device.peak().bytes[Category::kUnknown], 4096);
  EXPECT_EQ(device.timeline.back().bytes.total(), 512);
}

}  // namespace
}  // namespace torchtrace
