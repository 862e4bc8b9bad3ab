#include "record/governor.h"

#include <numeric>

#include "record/beat_finder.h"
#include "record/module_calls.h"
#include "record/pool_setting.h"
#include "support.h"

namespace torchtrace {
namespace {

// Processes that lose `share` of each millisecond while their window is open.
struct Simulation {
  Simulation(double budget, size_t process_count, double share, int seconds)
      : windows(process_count) {
    constexpr Nanos kAttaching = 3 * kMillisecond;
    Governor governor(budget);
    std::vector<Governor::Reading> readings(process_count);
    std::vector<bool> is_open(process_count);
    for (Nanos now = kSecond; now < (seconds + 1) * kSecond; now += kMillisecond) {
      Nanos& lost = costs.emplace_back(0);
      for (size_t i = 0; i < process_count; ++i) {
        const auto id = static_cast<ProcessId>(i + 1);
        governor.SetStepCost(id, {.metered = kMillisecond, .factor = 1});
        const auto hits = static_cast<Nanos>(is_open[i] ? share * kMillisecond : 0);
        readings[i].probes += hits;
        lost += hits;
        const bool closes = governor.Charge(id, now, readings[i]) == Governor::Verdict::kClose;
        if (closes) governor.OnClosed(id, now);
        const bool opens = !is_open[i] && governor.MayOpen(id, now, kAttaching);
        if (opens) governor.OnOpened(id, now, kAttaching);
        lost += opens ? kAttaching : 0;
        windows[i] += opens ? 1 : 0;
        is_open[i] = opens || (is_open[i] && !closes);
      }
    }
  }

  double WorstShare() const {
    Nanos worst = 0;
    for (auto first = costs.begin(); costs.end() - first >= 3000; first += 10)
      worst = std::max(worst, std::accumulate(first, first + 3000, Nanos{0}));
    return static_cast<double>(worst) / kBudgetSpan;
  }

  std::vector<Nanos> costs;
  std::vector<int> windows;
};

TEST(Governor, AHeavyJobGetsWindowsWithinTheBudget) {
  for (const double budget : {0.01, 0.05, 0.5}) {
    const Simulation run(budget, 1, 0.7, 20);
    EXPECT_LT(run.WorstShare(), budget);
    EXPECT_GT(run.WorstShare(), budget / 3);
    EXPECT_GE(run.windows[0], 6);
  }
}

TEST(Governor, LightProcessesKeepTheirFirstWindows) {
  EXPECT_THAT(Simulation(0.05, 8, 0.02, 20).windows, testing::Each(1));
}

TEST(Governor, HeavyRanksShareOneBudgetAndTakeTurns) {
  const Simulation run(0.05, 8, 0.7, 30);
  EXPECT_LT(run.WorstShare(), 0.05);
  EXPECT_THAT(run.windows, testing::Each(testing::Ge(3)));
}

TEST(Governor, AWindowClosesAtABeatWhenNoOtherStepFits) {
  Governor governor(0.05);
  governor.SetStepCost(kProcess, {.metered = 10 * kMillisecond, .factor = 1});
  governor.OnOpened(kProcess, kSecond, 0);
  const auto verdict = [&](Nanos milliseconds, uint64_t beats) {
    return governor.Charge(kProcess, kSecond + milliseconds * kMillisecond,
                           {.probes = milliseconds * kMillisecond, .beats = beats});
  };
  EXPECT_EQ(verdict(10, 1), Governor::Verdict::kGoOn);
  EXPECT_EQ(verdict(25, 2), Governor::Verdict::kCloseAtBeat);
  EXPECT_EQ(verdict(45, 2), Governor::Verdict::kClose);
}

class BeatFinderTest : public testing::Test {
 protected:
  void Op(const char* name, const char* starts_module = nullptr) {
    const NameId id = names.Intern(name);
    finder.OnEnter(
        *calls.Add({id, {.kind = kCallOp}}),
        {.name = id, .starts_module = starts_module ? names.Intern(starts_module) : NameId::kNone});
  }
  void Label(const char* name, uint32_t context) {
    finder.OnEnter(
        0, {.name = names.Intern(name), .kind = OpKind::kLabel, .context = ContextId{context}});
  }

  RecordList out;
  Interner names{out};
  CallTable calls;
  BeatFinder finder{names, calls, ""};
};

TEST_F(BeatFinderTest, TakesTheRarestOpThatEachStepMakesEquallyOften) {
  for (int step = 0; step < 4; ++step) {
    Op("aten::mm", "Model");
    for (const char* name : {"aten::mm", "aten::mm", "aten::relu", "aten::relu"}) Op(name);
    if (step == 1) Op("aten::cat");
  }
  const BeatSite site = finder.site().value();
  EXPECT_EQ(names.TextOf(calls[site.call].name), "aten::relu");
  EXPECT_EQ(site.hits_per_beat, 2);
  EXPECT_EQ(names.TextOf(site.marker), "Model");
}

TEST_F(BeatFinderTest, TakesNoPartOfACallForAStep) {
  for (const char* false_start : {"aten::add", "aten::gelu"}) Op(false_start, "Model");
  Op("aten::relu");
  Op("aten::mm", "Model");
  finder.OnGap();
  EXPECT_FALSE(finder.site());
  Op("aten::mm", "Model");
  for (const char* name : {"aten::mm", "aten::mm", "aten::relu", "aten::relu"}) Op(name);
  Op("aten::mm", "Model");
  finder.OnGap();
  EXPECT_EQ(finder.site().value().hits_per_beat, 2);
}

TEST(ModuleCalls, RevisesOnlyTheStartsThatItGuessed) {
  ModuleCalls calls;
  std::string marks;
  for (const uint32_t line : {7, 6, 5, 9, 2, 8, 2, 8, 1}) {
    OpEnter op;
    calls.OnOp({{.raw = {.first_local = 1}, .calls_module = true, .outermost_module = kLinear},
                {.progress = line}},
               op);
    marks += op.revises_start ? 'R' : op.starts_module == kLinear ? 'S' : '.';
  }
  EXPECT_EQ(marks, "SRR.R.S.S");
}

TEST_F(BeatFinderTest, PrefersTheOptimizerAndCountsThoseOfOneStep) {
  Label("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 1);
  EXPECT_EQ(finder.site()->source, StepSource::kDataLoader);
  for (const uint32_t line : {2, 3, 2, 3}) Label("Optimizer.step#SGD.step", line);
  EXPECT_EQ(finder.site()->source, StepSource::kOptimizer);
  EXPECT_EQ(finder.site()->hits_per_beat, 2);
}

TEST_F(BeatFinderTest, AnOptimizerThatIsCalledFromTwoPlacesStillMakesAStepEachTime) {
  for (const uint32_t line : {2, 3, 3}) {
    finder.OnEnter(0, {.kind = OpKind::kBackward});
    Label("Optimizer.step#SGD.step", line);
  }
  EXPECT_EQ(finder.site()->hits_per_beat, 1);
}

TEST(Governor, OptionalProbesWaitWhileAnotherProcessWantsAWindow) {
  constexpr ProcessId kTrainer{2};
  Governor governor(0.05);
  governor.OnOpened(kProcess, kSecond, 0);
  EXPECT_TRUE(governor.Spend(kProcess, kSecond, kMillisecond, true));
  EXPECT_FALSE(governor.MayOpen(kTrainer, kSecond, kSecond));
  EXPECT_FALSE(governor.Spend(kProcess, kSecond, kMillisecond, true));
}

TEST(PoolSetting, FindsCallsThatMayAskForSeveralThreads) {
  EXPECT_THAT(
      LinesThatSetThreads("torch.set_num_threads(1)\n# torch.set_num_threads(8)\n"
                          "torch.set_num_threads(16)  # x\nset_num_threads(os.cpu_count())"),
      testing::ElementsAre(3, 4));
}

}  // namespace
}  // namespace torchtrace
