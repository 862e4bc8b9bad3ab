#include "analysis/extrapolation.h"

#include "support.h"

namespace torchtrace {
namespace {

constexpr NameId kStepLabel{4};
constexpr NameId kRareOp{5};
constexpr StackId kInAddmm{1};
constexpr StackId kInRareOp{2};
constexpr Nanos kStepLength = 10 * kMillisecond;

// A job whose step is a label around three calls of addmm, each of 2 ms and 100 bytes.
class WindowedJob {
 public:
  void Window(bool is_open) {
    events_.emplace_back(SourceChange{now_, kProcess, Source::kOps, is_open});
  }
  void Mark(bool follows_silence = false, Nanos queued = 0, Nanos cost = 0) {
    events_.emplace_back(
        Beat{now_, kMain, StepSource::kOptimizer, kStepLabel, follows_silence, queued, cost});
  }
  void Calls(int count, NameId name = kAddmm) {
    for (; count > 0; --count, now_ += 2 * kMillisecond) {
      events_.insert(events_.end(), {Enter(now_, name), TensorAlloc{now_, kMain, 0x1000, 100},
                                     Exit(now_ + 2 * kMillisecond)});
    }
  }
  void TracedSteps(int count) {
    for (; count > 0; --count) {
      events_.emplace_back(
          OpEnter{.time = now_, .thread = kMain, .name = kStepLabel, .kind = OpKind::kLabel});
      Calls(3);
      events_.push_back(Exit(now_ += 4 * kMillisecond));
      Mark();
    }
  }
  void UntracedSteps(int count, bool are_heard = true, StackId stack = kInAddmm) {
    for (; count > 0; --count) {
      now_ += kStepLength;
      events_.emplace_back(
          Sample{.time = now_, .thread = kMain, .running = 6 * kMillisecond, .stack = stack});
      if (are_heard) Mark();
    }
  }
  void Idle(Nanos time) {
    events_.emplace_back(Sample{.time = now_ += time, .thread = kMain, .blocked = time});
  }
  void Lose() { events_.emplace_back(Loss{.time = now_, .events = 1}); }

  Report Result() const {
    std::vector<Record> records = Recording(events_, now_);
    std::get<CaptureInfo>(records.front()).budget = 50'000;
    return ReportOf(records);
  }

 private:
  Nanos now_ = 0;
  std::vector<Record> events_ = {
      Name{kStepLabel, "step"}, Name{kRareOp, "aten::sort"},
      StackFrame{.id = kInAddmm, .function = kAddmm, .kind = FrameKind::kOp},
      StackFrame{.id = kInRareOp, .function = kRareOp, .kind = FrameKind::kOp}};
};

double SecondsIn(const Report& report, const std::string& op) {
  return static_cast<double>(RowOf(report.ops, op).self.time) / kSecond;
}

TEST(Extrapolation, OnlyWholeStepsAreScaledUp) {
  WindowedJob job;
  job.Calls(2);
  job.Mark(true);
  job.TracedSteps(3);
  job.Calls(1);
  job.Window(false);
  job.UntracedSteps(97);
  const Report report = job.Result();
  EXPECT_TRUE(report.estimated);
  EXPECT_EQ(report.steps.count, 100);
  const OpRow addmm = RowOf(report.ops, "aten::addmm");
  EXPECT_EQ(addmm.count, 300);
  EXPECT_EQ(addmm.self, (Usage{600 * kMillisecond, 30'000}));
  EXPECT_EQ(RowOf(report.ops, "step").count, 100);
}

TEST(Extrapolation, AWindowThatNeverClosesIsExact) {
  WindowedJob job;
  job.Calls(2);
  job.Mark(true);
  job.TracedSteps(3);
  const Report report = job.Result();
  EXPECT_FALSE(report.estimated);
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").count, 11);
}

TEST(Extrapolation, AStepWithALossIsNotWhole) {
  WindowedJob job;
  job.Mark(true);
  job.TracedSteps(1);
  job.Calls(1);
  job.Lose();
  job.Mark();
  job.Window(false);
  job.UntracedSteps(98);
  EXPECT_EQ(RowOf(job.Result().ops, "aten::addmm").count, 300);
}

TEST(Extrapolation, AStepThatWasPreemptedIsNotScaledUp) {
  WindowedJob job;
  job.Mark(true);
  job.Window(false);
  job.UntracedSteps(97);
  job.Window(true);
  job.Mark();
  job.TracedSteps(1);
  job.Calls(30);
  job.Mark(false, 50 * kMillisecond);
  EXPECT_EQ(RowOf(job.Result().ops, "aten::addmm").count, 300);
}

TEST(Extrapolation, StepsThatNoBeatMarkedAreEstimatedWhileTheJobWorks) {
  WindowedJob job;
  job.Mark(true);
  job.TracedSteps(2);
  job.Window(false);
  job.UntracedSteps(20);
  job.UntracedSteps(78, false);
  job.UntracedSteps(500, false, StackId::kNone);  // It has stopped.
  job.Mark(true);
  const Report report = job.Result();
  EXPECT_EQ(report.steps.count, 100);
  EXPECT_EQ(report.steps.uncounted, 78);
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").count, 300);
}

TEST(Extrapolation, TheSlowStepsJustAfterAWindowDoNotStandForTheRest) {
  WindowedJob job;
  job.Mark(true);
  job.TracedSteps(2);
  job.Window(false);
  job.UntracedSteps(1);
  job.Idle(15 * kMillisecond);
  job.UntracedSteps(9);
  job.UntracedSteps(88, false);
  job.Mark(true);
  EXPECT_EQ(job.Result().steps.uncounted, 88);
}

TEST(Extrapolation, StepsWithNoBeatAreQuickerByItsCost) {
  WindowedJob job;
  job.Mark(true);
  job.TracedSteps(2);
  job.Window(false);
  for (int step = 0; step < 3; ++step) {
    job.UntracedSteps(1, false);
    job.Idle(kMillisecond);
    job.Mark(false, 0, kMillisecond);
  }
  job.UntracedSteps(95, false);
  job.Mark(true);
  EXPECT_EQ(job.Result().steps.count, 100);
}

TEST(Extrapolation, WhatTheWholeStepsLackIsKept) {
  WindowedJob job;
  job.Calls(5, kEmpty);
  job.Mark(true);
  job.TracedSteps(1);
  job.Window(false);
  job.UntracedSteps(90);
  job.UntracedSteps(9, true, kInRareOp);
  const Report report = job.Result();
  EXPECT_EQ(RowOf(report.ops, "aten::empty").count, 5);
  const OpRow sort = RowOf(report.ops, "aten::sort");
  EXPECT_TRUE(sort.is_sampled);
  EXPECT_EQ(sort.self.time, 54 * kMillisecond);
}

TEST(Extrapolation, WithNoBeatsItGoesBySamples) {
  WindowedJob job;
  job.Calls(30);
  job.Window(false);
  job.UntracedSteps(90, false);
  const OpRow addmm = RowOf(job.Result().ops, "aten::addmm");
  EXPECT_EQ(addmm.count, 300);
  EXPECT_EQ(addmm.self.time, 600 * kMillisecond);
}

TEST(Extrapolation, AnIdleStretchInAWholeStepDoesNotShrinkTheTimes) {
  WindowedJob job;
  job.Mark(true);
  job.Idle(5 * kSecond);
  job.TracedSteps(2);
  job.Window(false);
  job.UntracedSteps(38);
  EXPECT_EQ(RowOf(job.Result().ops, "aten::addmm").self.time, 240 * kMillisecond);
}

TEST(Extrapolation, OpsThatOnlySamplesSawDoNotScaleUpTheOthers) {
  WindowedJob job;
  job.Calls(30);
  job.Window(false);
  job.UntracedSteps(90, false);
  job.UntracedSteps(200, false, kInRareOp);
  const Report report = job.Result();
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").count, 300);
  EXPECT_EQ(RowOf(report.ops, "aten::sort").self.time, 1200 * kMillisecond);
}

TEST(Extrapolation, StepsBeforeTheFirstBeatGoWithRowsOfAllTheTime) {
  WindowedJob job;
  job.Calls(30);
  job.Window(false);
  job.UntracedSteps(70, false);
  job.Mark(true);
  job.UntracedSteps(20);
  const Report report = job.Result();
  EXPECT_EQ(report.steps.count, 100);
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").count, 300);
}

TEST(Extrapolation, StepsBeforeABeatThatIsFoundLateAreEstimated) {
  WindowedJob job;
  job.Window(false);
  job.UntracedSteps(50, false);
  job.Window(true);
  job.Mark(true);
  job.TracedSteps(2);
  job.Window(false);
  job.UntracedSteps(48);
  const Report report = job.Result();
  EXPECT_EQ(report.steps.count, 100);
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").count, 300);
}

TEST(Extrapolation, WorkBetweenTwoStepsKeepsItsTime) {
  WindowedJob job;
  job.Mark(true);
  job.TracedSteps(1);
  job.Window(false);
  job.UntracedSteps(200, false);
  job.UntracedSteps(99);
  EXPECT_NEAR(SecondsIn(job.Result(), "aten::addmm"), 1.8, 0.05);
}

TEST(Extrapolation, SamplesCorrectTheTimesOfFewStepsAndNotTheirCounts) {
  WindowedJob job;
  job.Mark(true);
  job.Calls(2);
  job.Calls(1, kRareOp);
  job.Idle(4 * kMillisecond);
  job.Mark();
  job.Window(false);
  job.UntracedSteps(400);
  job.UntracedSteps(99, true, kInRareOp);
  const Report report = job.Result();
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").count, 1000);
  // The window alone would give 2 s, and the samples 2.4.
  EXPECT_NEAR(SecondsIn(report, "aten::addmm"), 2.35, 0.02);
}

TEST(Extrapolation, SamplesOverruleWindowsThatMissedAPhase) {
  WindowedJob job;
  job.Calls(29);
  job.Calls(1, kRareOp);
  job.Window(false);
  job.UntracedSteps(100, false);
  job.UntracedSteps(400, false, kInRareOp);
  const Report report = job.Result();
  EXPECT_NEAR(static_cast<double>(RowOf(report.ops, "aten::sort").self.time), 2.4 * kSecond,
              0.05 * kSecond);
  EXPECT_NEAR(static_cast<double>(RowOf(report.ops, "aten::addmm").self.time), 0.66 * kSecond,
              0.05 * kSecond);
}

}  // namespace
}  // namespace torchtrace
