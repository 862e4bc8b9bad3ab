#include "analysis/report.h"

#include "analysis/sort_key.h"
#include "support.h"

namespace torchtrace {
namespace {

TEST(Report, SelfFiguresLeaveOutChildren) {
  const Report report = ReportOf(
      Recording({Enter(100, kLinear), TensorAlloc{105, kMain, 1, 10}, Enter(110, kAddmm),
                 TensorAlloc{120, kMain, 2, 500}, Exit(150), TensorFree{160, kMain, 1, 10},
                 Exit(200), TensorFree{300, kMain, 2, 500}, TensorFree{301, kMain, 3, 0}}));
  EXPECT_EQ(RowOf(report.ops, "aten::linear").total, (Usage{100, 510, 10}));
  EXPECT_EQ(RowOf(report.ops, "aten::linear").self, (Usage{60, 10, 10}));
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").self, (Usage{40, 500, 0}));
  EXPECT_EQ(report.outside_ops, (Usage{900, 0, 500}));
  EXPECT_EQ(report.coverage.unsized_frees, 1U);
}

TEST(Report, AnOnlyChildWithItsParentsNameMergesRepeatedly) {
  const Report report =
      ReportOf(Recording({Enter(0, kAddmm), Enter(10, kAddmm), Enter(20, kAddmm), Enter(30, kEmpty),
                          Exit(40), Exit(80), Exit(90), Exit(100)}));
  const OpRow addmm = RowOf(report.ops, "aten::addmm");
  EXPECT_EQ(addmm.count, 1U);
  EXPECT_EQ(addmm.total.time, 100);
  EXPECT_EQ(addmm.self.time, 90);
}

TEST(Report, AChildWithASiblingDoesNotMerge) {
  for (const auto& [first, second] : {std::pair(kAddmm, kEmpty), std::pair(kEmpty, kAddmm)}) {
    const Report report = ReportOf(Recording(
        {Enter(0, kAddmm), Enter(10, first), Exit(20), Enter(30, second), Exit(40), Exit(100)}));
    const OpRow addmm = RowOf(report.ops, "aten::addmm");
    EXPECT_EQ(addmm.count, 2U);
    EXPECT_EQ(addmm.total.time, 110);
    EXPECT_EQ(addmm.self.time, 90);
  }
}

TEST(Report, TimeOutsideOpsIsWhenNoThreadIsInOne) {
  const Report report = ReportOf(
      Recording({Enter(100, kAddmm), Enter(150, kAddmm, kWorker), Exit(200), Exit(400, kWorker)}));
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").self.time, 350);
  EXPECT_EQ(report.outside_ops.time, 700);
}

TEST(Report, CallsCutByTheStartOrEndAreKeptApart) {
  const Report report = ReportOf(Recording({TensorAlloc{5, kMain, 1, 64}, Enter(10, kEmpty),
                                            Exit(20), OrphanExit{50, kMain, kAddmm},
                                            OrphanExit{60, kMain, kLinear}, Enter(900, kAddmm)}));
  ASSERT_EQ(report.ops.size(), 1U);
  EXPECT_EQ(RowOf(report.partial_ops, "aten::addmm").self, (Usage{140, 64, 0}));
  EXPECT_EQ(RowOf(report.partial_ops, "aten::linear").self.time, 10);
  EXPECT_EQ(report.outside_ops, (Usage{840, 0, 0}));
}

TEST(Report, ALossClosesOpenCallsAndCountsAgainstCoverage) {
  const Report report =
      ReportOf(Recording({Enter(100, kLinear), Loss{.time = 400, .duration = 250, .events = 7},
                          Enter(410, kAddmm), Exit(420), OrphanExit{500, kMain, kLinear}}));
  EXPECT_EQ(RowOf(report.ops, "aten::linear").count, 0U);
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").total.time, 10);
  EXPECT_EQ(RowOf(report.partial_ops, "aten::linear").total.time, 150);
  EXPECT_EQ(report.coverage.lost_events, 7U);
  EXPECT_DOUBLE_EQ(report.coverage.TracedShare(), 0.75);
  EXPECT_EQ(report.outside_ops.time, 600);
}

TEST(Report, AForkThatExitsAsItsProbesGoInIsMissed) {
  constexpr ProcessId kFork{2};
  const Report report =
      ReportOf(Recording({ProcessStart{10, kFork, 200}, SourceChange{30, kFork, Source::kOps, true},
                          ProcessEnd{25, kFork}}));
  EXPECT_EQ(report.coverage.missed_processes, 1U);
}

TEST(Report, WeightsScaleRowsAndMarkThemEstimated) {
  const Report report = ReportOf(
      Recording({OpEnter{.time = 0, .thread = kMain, .name = kAddmm, .weight = 4}, Exit(10)}));
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").count, 4U);
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").total.time, 40);
  EXPECT_TRUE(report.estimated);
}

TEST(Report, TheProbesTimeIsSubtractedButTheClockIsKept) {
  std::vector<Record> records = Recording(
      {Enter(0, kLinear), OpEnter{.time = 1000, .thread = kMain, .name = kAddmm, .reading = 2},
       TensorAlloc{1100, kMain, 0x1000, 8}, Exit(1500), Enter(1700, kEmpty), Exit(1750),
       Exit(3000)},
      3000);
  std::get<CaptureInfo>(records.front()).probe_cost = 100;
  const Report report = ReportOf(records);
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").self.time, 300);
  EXPECT_EQ(RowOf(report.ops, "aten::empty").self.time, 0);
  const OpRow linear = RowOf(report.ops, "aten::linear");
  EXPECT_EQ(linear.self.time, 2450 - 300 - 2 * kReadingUnit);
  EXPECT_EQ(linear.total.time + report.coverage.probe_time, 3000);
}

TEST(Report, OverheadIsTheBusiestThreads) {
  std::vector<Record> records = Recording({Enter(1, kAddmm), Exit(2), Enter(3, kAddmm), Exit(4),
                                           Enter(1, kAddmm, kWorker), Exit(2, kWorker)},
                                          20);
  std::get<CaptureInfo>(records.front()).probe_cost = 1;
  EXPECT_DOUBLE_EQ(ReportOf(records).coverage.overhead, 4.0 / 16);
}

TEST(Report, RecordsThatMakeNoSenseGiveNoNegativeFigure) {
  const Report report = ReportOf(Recording({Exit(5), Enter(100, kAddmm), Exit(50), Exit(60),
                                            Enter(10, kAddmm, ThreadId{ProcessId{9}, 1})}));
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").count, 1U);
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").total.time, 0);
}

TEST(SortKey, TakesTorchProfilersNames) {
  EXPECT_EQ(*ParseSortKey("self_cpu_memory_usage"), Measure::kSelfAllocated);
  EXPECT_EQ(*ParseSortKey("cpu_time"), Measure::kAverageTime);
  EXPECT_TRUE(ParseSortKey("self_device_time_total").ok());
  EXPECT_THAT(RemedyOf(ParseSortKey("time").status()), testing::HasSubstr("self_cpu_time_total"));
}

}  // namespace
}  // namespace torchtrace
