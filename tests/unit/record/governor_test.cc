#include "record/governor.h"

#include <numeric>
#include <set>

#include "record/site_thinning.h"
#include "record/window_aim.h"
#include "support.h"

namespace torchtrace {
namespace {

// `costs` has one for each millisecond.
double WorstShare(const std::vector<Nanos>& costs) {
  Nanos worst = 0;
  for (auto first = costs.begin(); costs.end() - first >= 3000; first += 10)
    worst = std::max(worst, std::accumulate(first, first + 3000, Nanos{0}));
  return static_cast<double>(worst) / kBudgetSpan;
}

// Processes that make a step each millisecond, and lose `share` of it while their window is open.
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
        ++readings[i].beats;
        lost += hits;
        const bool closes = governor.Charge(id, now, readings[i]) != Governor::Verdict::kGoOn;
        if (closes) governor.OnClosed(id, now);
        const bool opens = !is_open[i] && governor.MayOpen(id, now, kAttaching);
        if (opens) governor.OnOpened(id, now, kAttaching);
        lost += opens ? kAttaching : 0;
        windows[i] += opens ? 1 : 0;
        is_open[i] = opens || (is_open[i] && !closes);
      }
    }
  }

  std::vector<Nanos> costs;
  std::vector<int> windows;
};

TEST(Governor, AHeavyJobGetsWindowsWithinTheBudget) {
  for (const double budget : {0.01, 0.05, 0.5}) {
    const Simulation run(budget, 1, 0.7, 20);
    EXPECT_LT(WorstShare(run.costs), budget);
    EXPECT_GT(WorstShare(run.costs), budget / 3);
    EXPECT_GE(run.windows[0], 6);
  }
}

TEST(Governor, AJobWithHalfAProcessorIsChargedTwice) {
  Governor governor(0.05);
  governor.SetStepCost(kProcess, {.factor = 1});
  governor.Charge(kProcess, kSecond, {.running = 500 * kMillisecond, .runnable = kSecond});
  governor.OnOpened(kProcess, kSecond, 0);
  // It runs in bursts, and in this one the probes have taken nearly all of the time.
  governor.Charge(kProcess, kSecond + 4 * kMillisecond,
                  {.probes = 3 * kMillisecond, .running = 500 * kMillisecond, .runnable = kSecond});
  EXPECT_NEAR(static_cast<double>(governor.TakeSpent(kProcess)), 6 * kMillisecond,
              100 * kMicrosecond);
}

TEST(Governor, NoWindowOpensWhileSamplingTakesTheWholeBudget) {
  Governor governor(0.05);
  governor.OnOpened(kProcess, kSecond, 0);
  governor.OnClosed(kProcess, kSecond);
  governor.Charge(kProcess, 5 * kSecond, {.sampling = 95 * kMillisecond});
  EXPECT_FALSE(governor.MayOpen(kProcess, 5 * kSecond, 5 * kMillisecond));
  EXPECT_TRUE(governor.MayOpen(kProcess, 9 * kSecond, 5 * kMillisecond));
}

TEST(SiteThinning, FollowsWhatTheStacksWouldCost) {
  SiteThinning thinning;
  Nanos now = 0;
  Nanos reading = 0;
  const auto after_a_second = [&](Nanos cost) {
    for (int tick = 0; tick < 99; ++tick)
      thinning.SitesToSkip(now += 10 * kMillisecond, reading += cost / 100, 0.05);
    return thinning.SitesToSkip(now, reading, 0.05);
  };
  EXPECT_EQ(after_a_second(5 * kMillisecond), 0);
  EXPECT_EQ(after_a_second(25 * kMillisecond), 3);
  EXPECT_EQ(after_a_second(kSecond), 63);
  EXPECT_EQ(after_a_second(0), 0);
}

TEST(Governor, LightProcessesKeepTheirFirstWindows) {
  EXPECT_THAT(Simulation(0.05, 8, 0.02, 20).windows, testing::Each(1));
}

TEST(Governor, HeavyRanksShareOneBudgetAndTakeTurns) {
  const Simulation run(0.05, 8, 0.7, 30);
  EXPECT_LT(WorstShare(run.costs), 0.05);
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
  EXPECT_EQ(verdict(20, 2), Governor::Verdict::kGoOn);
  EXPECT_EQ(verdict(29, 2), Governor::Verdict::kGoOn);
  EXPECT_EQ(verdict(30, 3), Governor::Verdict::kCloseAtBeat);
  // If that beat is late, it waits for as long as the budget can bear.
  EXPECT_EQ(verdict(80, 3), Governor::Verdict::kCloseAtBeat);
  EXPECT_EQ(verdict(95, 3), Governor::Verdict::kClose);
}

// A job whose steps are alike, and which loses `step_cost` milliseconds in one that is traced.
struct SteppingJob {
  SteppingJob(Nanos step_length, Nanos step_cost) : length_(step_length), cost_(step_cost) {
    for (now_ = kSecond; now_ < 31 * kSecond; now_ += kMillisecond) {
      Work();
      const Governor::Verdict verdict = governor_.Charge(kProcess, now_, reading_);
      closes_at_beat_ = verdict == Governor::Verdict::kCloseAtBeat;
      if (is_open_ && verdict == Governor::Verdict::kClose) Close();
      if (!is_open_ && now_ % (10 * kMillisecond) == 0) OpenIfDue();
    }
  }

  std::vector<Nanos> costs;
  std::vector<int> whole_steps;  // For each window.
  std::set<Nanos> traced_phases;

 private:
  void Work() {
    constexpr Nanos kSampling = 5 * kMicrosecond;
    const Nanos hits = is_open_ ? cost_ * kMillisecond / length_ : 0;
    reading_.probes += hits;
    reading_.sampling += kSampling;
    costs.push_back(hits + kSampling);
    const Nanos phase = now_ / kMillisecond % length_;
    if (is_open_) traced_phases.insert(phase);
    if (phase != 0) return;
    ++reading_.beats;
    rhythm_ = {now_, length_ * kMillisecond, reading_.beats};
    if (std::exchange(is_whole_, is_open_)) {
      ++whole_steps.back();
      governor_.SetStepCost(kProcess, {.metered = cost_ * kMillisecond, .factor = 1});
    }
    if (is_open_ && closes_at_beat_) Close();
  }
  void OpenIfDue() {
    constexpr Nanos kAttaching = 8 * kMillisecond;
    if (!governor_.MayOpen(kProcess, now_, kAttaching) || !aim_.IsDue(now_, rhythm_)) return;
    if (whole_steps.empty()) governor_.SetStepCost(kProcess, {.factor = 1});
    governor_.OnOpened(kProcess, now_, kAttaching);
    aim_.OnOpened(now_ - kAttaching / 2, now_, rhythm_);
    costs.back() += kAttaching;
    whole_steps.push_back(0);
    is_open_ = true;
  }
  void Close() {
    governor_.OnClosed(kProcess, now_);
    aim_.OnClosed(now_, rhythm_);
    is_open_ = is_whole_ = false;
  }

  Nanos length_;
  Nanos cost_;
  Nanos now_ = 0;
  Governor governor_{0.05};
  Governor::Reading reading_;
  WindowAim aim_;
  Rhythm rhythm_;
  bool is_open_ = false;
  bool is_whole_ = false;
  bool closes_at_beat_ = false;
};

TEST(WindowAim, EachLaterWindowHoldsAWholeStepIfOneFitsTheBudget) {
  for (const auto& [length, cost] : {std::pair(7, 4), {110, 30}, {230, 60}, {490, 62}, {970, 65}}) {
    SCOPED_TRACE(length);
    SteppingJob job(length, cost);
    EXPECT_LT(WorstShare(job.costs), 0.036);
    EXPECT_GE(job.whole_steps.size(), 6);
    EXPECT_THAT(std::vector(job.whole_steps.begin() + 1, job.whole_steps.end() - 1),
                testing::Each(testing::Ge(1)));
  }
}

TEST(WindowAim, WindowsTakeTurnsAtThePartsOfAStepThatIsTooDear) {
  for (const auto& [length, cost] : {std::pair(300, 100), {800, 300}, {2500, 1500}}) {
    SCOPED_TRACE(length);
    const SteppingJob job(length, cost);
    EXPECT_LT(WorstShare(job.costs), 0.036);
    EXPECT_THAT(job.whole_steps, testing::Each(0));
    std::set<Nanos> fifths;
    for (const Nanos phase : job.traced_phases) fifths.insert(5 * phase / length);
    EXPECT_EQ(fifths.size(), 5);
  }
}

TEST(WindowAim, AJobWhoseBeatsHaveStoppedIsNotWaitedFor) {
  const Rhythm rhythm{.last_beat = kSecond, .step = kSecond};
  EXPECT_FALSE(WindowAim().IsDue(1500 * kMillisecond, rhythm));
  EXPECT_TRUE(WindowAim().IsDue(1970 * kMillisecond, rhythm));
  EXPECT_TRUE(WindowAim().IsDue(3500 * kMillisecond, rhythm));
}

TEST(Governor, OptionalProbesWaitWhileAnotherProcessWantsAWindow) {
  constexpr ProcessId kTrainer{2};
  Governor governor(0.05);
  governor.OnOpened(kProcess, kSecond, 0);
  EXPECT_TRUE(governor.Spend(kProcess, kSecond, kMillisecond, true));
  EXPECT_FALSE(governor.MayOpen(kTrainer, kSecond, kSecond));
  EXPECT_TRUE(governor.Spend(kProcess, kSecond, kMillisecond, true));
  governor.OnOpened(kTrainer, kSecond, 0);
  governor.OnClosed(kTrainer, kSecond);
  governor.MayOpen(kTrainer, kSecond, kMillisecond);
  EXPECT_FALSE(governor.Spend(kProcess, kSecond, kMillisecond, true));
}

TEST(Governor, ANewcomerIsNotOvertaken) {
  constexpr ProcessId kNewcomer{2};
  constexpr Nanos kDear = 40 * kMillisecond;
  Governor governor(0.05);
  governor.SetStepCost(kProcess, {.metered = kMillisecond, .factor = 1});
  governor.OnOpened(kProcess, kSecond, 0);
  governor.Charge(kProcess, kSecond + kDear, {.probes = kDear});
  governor.OnClosed(kProcess, kSecond + kDear);
  EXPECT_TRUE(governor.MayOpen(kProcess, 3 * kSecond, kMillisecond));
  EXPECT_FALSE(governor.MayOpen(kNewcomer, 3 * kSecond, kDear));
  EXPECT_FALSE(governor.MayOpen(kProcess, 3 * kSecond, kMillisecond));
  EXPECT_TRUE(governor.MayOpen(kNewcomer, 5 * kSecond, kDear));
}

}  // namespace
}  // namespace torchtrace
