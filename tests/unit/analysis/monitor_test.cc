#include "analysis/monitor.h"

#include "output/exposition.h"
#include "output/metrics.h"
#include "support.h"

namespace torchtrace {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

class MonitorTest : public testing::Test {
 protected:
  static constexpr StackId kInAddmm{2};
  static constexpr ContextId kAtLine7{1};

  MonitorTest() {
    Feed({CaptureInfo{.budget = 10'000}, Name{kAddmm, "aten::addmm"}, Name{NameId{9}, "train.py"},
          StackFrame{.id = StackId{1}, .file = NameId{9}, .line = 7},
          StackFrame{
              .id = kInAddmm, .caller = StackId{1}, .function = kAddmm, .kind = FrameKind::kOp},
          Context{kAtLine7, StackId{1}}, ProcessStart{0, kProcess, 100}});
  }

  void Feed(const std::vector<Record>& records) {
    for (const Record& record : records) monitor_.Consume(record);
  }

  LiveFigures FiguresAt(Nanos now) {
    monitor_.AdvanceTo(now);
    return monitor_.Figures().at(0);
  }

  // Each second a window shows a tensor being made, and a census finds it and the last `kept`.
  void KeepTensors(Device device, uint64_t kept) {
    constexpr uint64_t kBytes = 4 << 20;
    Feed({SourceChange{0, kProcess, Source::kTensorAllocations, true}});
    for (uint64_t made = 1; made <= 30; ++made) {
      const Nanos time = static_cast<Nanos>(made) * kSecond;
      const uint64_t alive = std::min(made, kept);
      const Pool pool{device, alive * kBytes, alive * kBytes};
      if (made > kept) Feed({TensorFree{time, kMain, (made - kept) * kBytes, kBytes, pool}});
      HostMemory host{.time = time, .process = kProcess};
      host.breakdown.rss[Part::kTensors] = device.is_cpu() ? alive * kBytes : 0;
      Feed({TensorAlloc{time, kMain, made * kBytes, kBytes, kAtLine7, pool},
            Census{time, kProcess, alive}, host});
    }
  }

  // Every other process is a child of the first.
  Monitor monitor_{[](uint32_t pid) { return pid == 100 ? Placement{} : Placement{{100}}; }};
};

TEST_F(MonitorTest, TimesOnlyStepsWhoseBothEndsWereHeard) {
  Feed({Beat{0, kMain}, Beat{10 * kMillisecond, kMain}, Beat{40 * kMillisecond, kMain},
        Beat{.time = 9 * kSecond, .thread = kMain, .follows_silence = true}});
  const std::string text = FormatMetrics({.processes = 1}, {{FiguresAt(9 * kSecond)}}, {});
  const std::string labels = R"({pid="100",rank="",container="")";
  EXPECT_THAT(text, HasSubstr("_bucket" + labels + R"(,le="0.01"} 1)"));
  EXPECT_THAT(text, HasSubstr("_bucket" + labels + R"(,le="0.05"} 2)"));
  EXPECT_THAT(text, HasSubstr("_sum" + labels + "} 0.04\n"));
  EXPECT_THAT(text, HasSubstr("_count" + labels + "} 2\n"));
}

TEST_F(MonitorTest, ActivitiesAreThoseOfTheThreadThatRunsOps) {
  Feed({Sample{.time = 5, .thread = kWorker, .running = 5, .stack = kInAddmm},
        Sample{.time = 9, .thread = kMain, .blocked = 9}});
  const LiveFigures figures = FiguresAt(9);
  EXPECT_EQ(figures.activity[Activity::kOps], 5);
  EXPECT_EQ(figures.activity.total(), 5);
  EXPECT_THAT(figures.ops, ElementsAre(testing::Pair("aten::addmm", 5)));
}

TEST_F(MonitorTest, AFindingOnTimeEndsAfterItsCause) {
  const auto run = [&](Nanos from, Nanos to, bool collects_garbage) {
    for (Nanos time = from * kSecond; time < to * kSecond; time += kSecond) {
      Feed({Sample{.time = time,
                   .thread = kMain,
                   .running = kSecond,
                   .stack = StackId{1},
                   .collects_garbage = collects_garbage}});
      monitor_.AdvanceTo(time);
    }
    return FiguresAt(to * kSecond).findings;
  };
  EXPECT_THAT(run(0, 40, true), ElementsAre(Field(&Finding::kind, "gc_pause")));
  EXPECT_THAT(run(40, 101, false), IsEmpty());
}

TEST_F(MonitorTest, FindsTensorsThatPileUpOnTheHost) {
  KeepTensors({}, 1000);
  const LiveFigures figures = FiguresAt(30 * kSecond);
  EXPECT_EQ(figures.tensors.at({}).total(), 120 << 20);
  ASSERT_THAT(figures.findings, ElementsAre(Field(&Finding::location, "train.py:7")));
  EXPECT_DOUBLE_EQ(figures.findings[0].bytes_per_second, 4 << 20);
}

TEST_F(MonitorTest, FindsTensorsThatPileUpOnAGpu) {
  KeepTensors({1, 0}, 1000);
  const LiveFigures figures = FiguresAt(30 * kSecond);
  ASSERT_THAT(figures.findings, ElementsAre(Field(&Finding::location, "train.py:7")));
  EXPECT_EQ(figures.findings[0].summary, "Tensors on cuda:0 pile up at 4.00 MiB/s");
}

TEST_F(MonitorTest, AFullCacheIsNoFinding) {
  KeepTensors({1, 0}, 5);
  EXPECT_THAT(FiguresAt(30 * kSecond).findings, IsEmpty());
  const std::vector<HeapTrees> heaps = monitor_.HeapsOf(100);
  EXPECT_EQ(heaps.back().in_use.root().total.allocated_bytes, 20 << 20);
  EXPECT_EQ(heaps.back().allocated.root().total.allocated_bytes, 120 << 20);
}

TEST_F(MonitorTest, ListsOnlySoManyProcessesAndNoYoungChild) {
  for (uint32_t id = 2; id < 400; ++id) Feed({ProcessStart{0, ProcessId{id}, 1000 + id}});
  monitor_.AdvanceTo(kSecond);
  EXPECT_EQ(monitor_.Figures().size(), 1);
  monitor_.AdvanceTo(10 * kSecond);
  EXPECT_EQ(monitor_.Figures().size(), kMaxMonitoredProcesses);
  for (uint32_t id = 1; id < 399; ++id) Feed({ProcessEnd{10 * kSecond, ProcessId{id}}});
  EXPECT_EQ(monitor_.Figures().at(0).labels.pid, 1399);
}

TEST_F(MonitorTest, AProfileHoldsOnlyTheRunningTimeSinceItBegan) {
  Feed({Sample{.time = 5, .thread = kMain, .running = 5, .stack = kInAddmm}});
  const auto times = monitor_.CollectCpuTimes();
  Feed({Sample{.time = 15, .thread = kMain, .running = 7, .blocked = 3, .stack = kInAddmm},
        ProcessEnd{20, kProcess}});
  EXPECT_EQ(monitor_.TreeOf(times->processes.at(kProcess).second).root().total.time, 7);
}

TEST(LeadersTest, FollowsWhatIsHotAndShowsOnlySoManyNamesEver) {
  Leaders leaders;
  std::set<NameId> shown;
  for (uint32_t name = 1; name <= 100; ++name) {
    leaders.Add(NameId{name}, Nanos{name} * 60 * kSecond, kSecond);
    const auto top = leaders.Show();
    EXPECT_LE(top.size(), Leaders::kShownAtOnce);
    EXPECT_EQ(top[0].first == NameId{name}, name <= Leaders::kEverShown);
    for (const auto& [id, total] : top) shown.insert(id);
  }
  EXPECT_EQ(shown.size(), Leaders::kEverShown);
}

TEST(ExpositionTest, NamesThatDifferOnlyWhereTheyAreCutStayApart) {
  const std::string padding(300, 'k');
  Exposition out;
  for (const char* middle : {"1", "2"})
    out.Add({"x", "gauge", "Help."}, {{"kernel", (padding + middle).append(padding)}}, 1);
  EXPECT_EQ(std::ranges::count(out.Text(), '{'), 2);
  EXPECT_LT(out.Text().size(), 550);
}

TEST(ExpositionTest, AnyNameMakesOneValidSeries) {
  const MetricFamily family{"x", "gauge", "Help."};
  Exposition out;
  out.Add(family, {{"op", "a\"} 1\n\\\xff"}}, 1.5);
  out.Add(family, {{"op", "a\"} 1\n\\\xfe"}}, 2);
  EXPECT_EQ(out.Text(),
            "# HELP torchtrace_x Help.\n# TYPE torchtrace_x gauge\n"
            R"(torchtrace_x{op="a\"} 1\\x0a\\)"
            "\uFFFD\"} 1.5\n");
}

}  // namespace
}  // namespace torchtrace
