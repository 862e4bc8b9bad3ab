#include "analysis/capture_diff.h"

#include "analysis/line_matcher.h"
#include "analysis/regression_gate.h"
#include "analysis/tree_diff.h"
#include "output/diff_json.h"
#include "output/diff_text.h"
#include "support.h"

namespace torchtrace {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using TotalKind = TotalChange::Kind;

// A job whose step is some calls of addmm on one line, then Python, then the optimizer.
struct ComparedJob {
  int steps = 40;
  int calls = 2;
  Nanos call_time = 4 * kMillisecond;
  Nanos python_time = 2 * kMillisecond;
  uint64_t bytes = 1000;
  uint32_t line = 10;
  uint32_t pid = 100;
  Nanos probe_cost = 0;
  double swing = 0;  // The second half of the steps is slower by this share.
  double queued = 0;
  bool has_optimizer = true;
  bool has_set_up = false;
  std::optional<int> traced_steps;  // The window closes after these.

  std::vector<Record> Records() const {
    constexpr NameId kOptimizer{4};
    const ThreadId thread{kProcess, pid};
    std::vector<Record> events = {
        Name{kOptimizer, "Optimizer.step#SGD.step"}, Name{NameId{5}, "train.py"},
        Name{NameId{6}, "main"}, StackFrame{StackId{1}, StackId::kNone, NameId{5}, NameId{6}, line},
        Context{ContextId{1}, StackId{1}}};
    Nanos now = 0;
    if (has_set_up) events.insert(events.end(), {Enter(0, kEmpty, thread), Exit(now = 9, thread)});
    for (int step = 0; step < steps; ++step) {
      const bool is_traced = step < traced_steps.value_or(steps);
      const Nanos time = Scaled(call_time, step < steps / 2 ? 1 : 1 + swing);
      for (int call = 0; call < calls; ++call, now += time) {
        if (!is_traced) continue;
        events.insert(
            events.end(),
            {OpEnter{.time = now, .thread = thread, .name = kAddmm, .context = ContextId{1}},
             TensorAlloc{now, thread, 0x1000, bytes}, TensorFree{now + 1, thread, 0x1000, bytes},
             Exit(now + time, thread)});
      }
      now += python_time;
      if (has_optimizer && is_traced) {
        events.insert(
            events.end(),
            {OpEnter{.time = now - 1, .thread = thread, .name = kOptimizer, .kind = OpKind::kLabel},
             Exit(now, thread)});
      }
      if (traced_steps) events.emplace_back(Beat{now, thread, StepSource::kOptimizer, kOptimizer});
      if (traced_steps == step + 1)
        events.emplace_back(SourceChange{now, kProcess, Source::kOps, false});
    }
    if (queued > 0) {
      events.emplace_back(Sample{.time = now,
                                 .thread = thread,
                                 .running = Scaled(now, 1 - queued),
                                 .queued = Scaled(now, queued)});
    }
    std::vector<Record> records = Recording(events, now);
    std::get<ProcessStart>(records[4]).pid = pid;
    std::get<CaptureInfo>(records[0]).probe_cost = probe_cost;
    if (traced_steps) std::get<CaptureInfo>(records[0]).budget = 50'000;
    return records;
  }

  absl::Status operator()(RecordSink& sink) const { return RecordSource{Records()}(sink); }
};

CaptureDiff DiffOfJobs(const ComparedJob& before, const ComparedJob& after,
                       const Query& query = {}) {
  return *CompareCaptures(query, {"a", before}, {"b", after});
}

RowChange ChangeOfRow(const CaptureDiff& diff, const std::string& name = "aten::addmm") {
  for (const RowChange& change : diff.rows) {
    if (change.row.name == name) return change;
  }
  ADD_FAILURE() << "no row " << name;
  return {};
}

std::vector<TotalKind> KindsOfTotals(const std::vector<TotalChange>& totals) {
  std::vector<TotalKind> kinds;
  kinds.reserve(totals.size());
  for (const TotalChange& total : totals) kinds.push_back(total.kind);
  return kinds;
}

std::vector<TotalKind> FailuresAbove(double limit, const CaptureDiff& diff) {
  return KindsOfTotals(CheckForRegression(diff, limit)->failed);
}

TEST(FigureChange, TheErrorIsThatOfAMeanOfRuns) {
  const Estimate mean = MeanOfRuns(std::vector<RunSum>{{2, 2}, {4, 2}, {0, 0}, {6, 2}});
  EXPECT_DOUBLE_EQ(mean.value, 2);
  EXPECT_DOUBLE_EQ(mean.variance, 1.0 / 3);
  EXPECT_DOUBLE_EQ(mean.freedom, 2);
  EXPECT_NEAR(CompareEstimates(mean, {.value = 3}).noise, 9.92 / std::sqrt(3), 1e-9);
  EXPECT_EQ(CompareEstimates({.value = 1}, {.is_known = false}).verdict, Verdict::kUnknown);
}

TEST(CaptureDiff, LengthAndSetUpAreNoChange) {
  const CaptureDiff diff = DiffOfJobs({.steps = 7, .has_set_up = true}, {.steps = 90});
  EXPECT_FALSE(diff.has_change());
  EXPECT_THAT(diff.warnings, IsEmpty());
  EXPECT_EQ(diff.Total(TotalKind::kStep)->change.before.value, 10 * kMillisecond);
  const RowChange addmm = ChangeOfRow(diff);
  EXPECT_EQ(addmm.figures[Measure::kCount].after.value, 2);
  EXPECT_EQ(addmm.figures[Measure::kAverageTime].after.value, 4 * kMillisecond);
  EXPECT_EQ(addmm.before->count, 14);
  EXPECT_EQ(addmm.after->count, 180);
  EXPECT_FALSE(ChangeOfRow(diff, "aten::empty").is_in_steps);
  EXPECT_FALSE(ChangeOfRow(diff, "aten::empty").after);
}

TEST(CaptureDiff, ExactCountsAndBytesHaveNoNoise) {
  const CaptureDiff diff = DiffOfJobs({.calls = 100}, {.calls = 101, .bytes = 1001});
  const RowChange addmm = ChangeOfRow(diff);
  EXPECT_EQ(addmm.figures[Measure::kCount].verdict, Verdict::kMore);
  EXPECT_EQ(addmm.figures[Measure::kAllocated].noise, 0);
  EXPECT_EQ(addmm.figures[Measure::kSelfTime].verdict, Verdict::kSame);
  EXPECT_THAT(FailuresAbove(0.01, diff), ElementsAre(TotalKind::kAllocated));
  EXPECT_THAT(FailuresAbove(0.02, diff), IsEmpty());
}

TEST(CaptureDiff, ASlowerOpFailsTheGateAndAFasterOnePasses) {
  const ComparedJob slow{.call_time = 6 * kMillisecond};
  EXPECT_THAT(FailuresAbove(0.1, DiffOfJobs({}, slow)),
              ElementsAre(TotalKind::kStep, TotalKind::kOps));
  EXPECT_THAT(FailuresAbove(0.45, DiffOfJobs({}, slow)), ElementsAre(TotalKind::kOps));
  EXPECT_THAT(FailuresAbove(0, DiffOfJobs(slow, {})), IsEmpty());
  EXPECT_EQ(ChangeOfRow(DiffOfJobs(slow, {})).figures[Measure::kSelfTime].verdict, Verdict::kLess);
}

TEST(CaptureDiff, TimeOutsideOpsCounts) {
  const ComparedJob in_python{.python_time = 20 * kMillisecond};
  const CaptureDiff diff = DiffOfJobs({}, in_python);
  EXPECT_EQ(diff.Total(TotalKind::kOutsideOps)->change.verdict, Verdict::kMore);
  EXPECT_THAT(FailuresAbove(0.1, diff), ElementsAre(TotalKind::kStep));
  // Work that moves into an op, and shortens the step.
  EXPECT_THAT(FailuresAbove(0.1, DiffOfJobs(in_python, {.call_time = 6 * kMillisecond})),
              IsEmpty());
}

TEST(CaptureDiff, SpreadAndOtherProgramsAreNoise) {
  for (const ComparedJob& noisy :
       {ComparedJob{.swing = 0.6}, ComparedJob{.call_time = 8 * kMillisecond, .queued = 0.5}}) {
    const CaptureDiff diff = DiffOfJobs({}, noisy);
    EXPECT_EQ(diff.Total(TotalKind::kStep)->change.verdict, Verdict::kSame);
    EXPECT_THAT(FailuresAbove(0.1, diff), IsEmpty());
    EXPECT_THAT(KindsOfTotals(CheckForRegression(diff, 0.1)->unsure), Contains(TotalKind::kStep));
  }
  EXPECT_THAT(DiffOfJobs({}, {.queued = 0.5}).warnings,
              ElementsAre(HasSubstr("b: The job was queued behind other programs for 50%")));
}

TEST(CaptureDiff, AnEqualLoadHidesLittle) {
  EXPECT_THAT(FailuresAbove(
                  0.1, DiffOfJobs({.queued = 0.5}, {.call_time = 8 * kMillisecond, .queued = 0.5})),
              Contains(TotalKind::kStep));
}

TEST(CaptureDiff, WithNoWholeStepInAWindowCountsAreUnknown) {
  const CaptureDiff diff = DiffOfJobs({}, {.traced_steps = 1});
  EXPECT_EQ(ChangeOfRow(diff).figures[Measure::kCount].verdict, Verdict::kUnknown);
  EXPECT_EQ(diff.Total(TotalKind::kPeak)->change.verdict, Verdict::kUnknown);
  EXPECT_THAT(diff.warnings, Contains(HasSubstr("b: No window held a whole step")));
}

TEST(CaptureDiff, AnotherMeasurementOfTheProbesIsNoChange) {
  const CaptureDiff diff =
      DiffOfJobs({.probe_cost = 900 * kMicrosecond}, {.probe_cost = 600 * kMicrosecond});
  const FigureChange time = ChangeOfRow(diff).figures[Measure::kSelfTime];
  EXPECT_GT(time.after.value, 1.5 * time.before.value);
  EXPECT_FALSE(diff.has_change());
}

TEST(CaptureDiff, ACallAroundTheFirstBeatBelongsToItsStep) {
  std::vector<Record> events;
  for (Nanos time = 0; time < 20 * kMillisecond; time += kMillisecond) {
    const bool is_traced = time < 2 * kMillisecond;
    if (is_traced) events.push_back(Enter(time + 10, kLinear));
    events.emplace_back(Beat{time + 20, kMain, StepSource::kModule, kAddmm});
    if (is_traced) events.push_back(Exit(time + 30));
    if (time == kMillisecond)
      events.emplace_back(SourceChange{time + 40, kProcess, Source::kOps, false});
  }
  std::vector<Record> records = Recording(events, 20 * kMillisecond);
  std::get<CaptureInfo>(records[0]).budget = 50'000;
  const RecordSource source{records};
  const CaptureDiff diff = *CompareCaptures({}, {"a", source}, {"b", source});
  EXPECT_EQ(ChangeOfRow(diff, "aten::linear").figures[Measure::kCount].after.value, 1);
}

TEST(CaptureDiff, WindowsGiveTheSameStep) {
  const ComparedJob windowed{.steps = 200, .traced_steps = 8};
  const CaptureDiff diff = DiffOfJobs({}, windowed);
  EXPECT_FALSE(diff.has_change());
  EXPECT_EQ(ChangeOfRow(diff).figures[Measure::kCount].after.value, 2);
  EXPECT_THAT(diff.warnings, ElementsAre(HasSubstr("b was traced in windows")));
  EXPECT_THAT(FailuresAbove(0.1, DiffOfJobs(windowed, {.calls = 3, .traced_steps = 5})),
              ElementsAre(TotalKind::kStep, TotalKind::kOps, TotalKind::kAllocated));
}

TEST(CaptureDiff, WithNoStepsTotalsAreCompared) {
  const ComparedJob once{.has_optimizer = false};
  const CaptureDiff diff = DiffOfJobs(once, {.steps = 80, .has_optimizer = false});
  EXPECT_FALSE(diff.per_step);
  EXPECT_EQ(diff.Total(TotalKind::kStep), nullptr);
  EXPECT_EQ(ChangeOfRow(diff).figures[Measure::kCount].after.value, 160);
  EXPECT_THAT(diff.warnings, ElementsAre(HasSubstr("Neither capture has steps")));
  EXPECT_THAT(FailuresAbove(0.1, diff), ElementsAre(TotalKind::kOps, TotalKind::kAllocated));
  EXPECT_TRUE(DiffOfJobs(once, once, {.step_on = "aten::addmm"}).per_step);
}

TEST(CaptureDiff, TheGateRefusesWhatItCannotJudge) {
  const auto refusal = [](const ComparedJob& after) {
    return CauseOf(CheckForRegression(DiffOfJobs({}, after), 0.1).status());
  };
  EXPECT_THAT(refusal({.has_optimizer = false}), HasSubstr("b has no steps"));
  EXPECT_THAT(refusal({.steps = 0}), HasSubstr("b has no ops"));
}

TEST(CaptureDiff, SelectsStepsAndNamesTheCaptureThatLacksThem) {
  const Query late{.steps = StepRange{30, 35}};
  const CaptureDiff diff = DiffOfJobs({}, {.swing = 1}, late);
  EXPECT_EQ(diff.after.costs.steps, 5);
  EXPECT_EQ(ChangeOfRow(diff).figures[Measure::kSelfTime].after.value, 16 * kMillisecond);
  EXPECT_THAT(
      CauseOf(CompareCaptures(late, {"a", ComparedJob{}}, {"b", ComparedJob{.steps = 9}}).status()),
      HasSubstr("b: no step is selected"));
}

TEST(CaptureDiff, RowsFollowLinesProcessesAndThreads) {
  const CaptureDiff diff =
      DiffOfJobs({}, {.line = 14, .pid = 300}, {.grouping = {.stack_depth = 1, .thread = true}});
  EXPECT_FALSE(diff.has_change());
  EXPECT_EQ(ChangeOfRow(diff).before->stack.at(0).line, 10);
  EXPECT_EQ(ChangeOfRow(diff).after->tid, 300);
}

TEST(CaptureDiff, StacksFollowLinesAndArePerStep) {
  const ComparedJob before;
  const ComparedJob after{.steps = 9, .calls = 3, .line = 14};
  const TreeDiff stacks =
      *CompareStacks(DiffOfJobs(before, after), Metric::kAllocated, before, after);
  const CallTree& tree = stacks.tree;
  ASSERT_EQ(tree.nodes.size(), 4);  // The root, the optimizer, the line and its op.
  EXPECT_EQ(tree.frames[tree.nodes[2].frame].name, "train.py:14:main");
  EXPECT_EQ(stacks.changes[2].before.value, 2000);
  EXPECT_EQ(stacks.changes[2].after.value, 3000);
  EXPECT_EQ(tree.root().total.allocated_bytes, 3000);
}

TEST(CaptureDiff, PrintsWhatChangedFirst) {
  CaptureDiff diff = DiffOfJobs({}, {.calls = 0});
  SortRowChanges(diff.rows, Measure::kSelfTime);
  EXPECT_THAT(
      FormatDiffText(diff, {.rows = 1}, 200),
      testing::ContainsRegex("aten::addmm +8.000ms +0 +gone .* 2 -> 0 .*\n1 more row, none"));
  EXPECT_THAT(FormatDiffJson(diff, 1, {}), HasSubstr(R"("after":null,"verdict":"gone")"));
}

CodeOutline OutlineOfLines(const std::string& path, const std::map<uint32_t, std::string>& lines) {
  CodeOutline outline;
  for (const auto& [line, callee] : lines) outline.Add({path, line, "forward"}, callee);
  return outline;
}

TEST(LineMatcher, FollowsShiftedSwappedAndEditedLines) {
  const LineMatcher lines(
      OutlineOfLines("/old/m.py", {{1, "mm"}, {2, "mm"}, {3, "add"}, {4, "sin"}, {9, "exp"}}),
      OutlineOfLines("/new/n.py", {{1, "add"}, {3, "mm"}, {4, "mm"}, {9, "log"}}));
  const auto follow = [&](uint32_t line) {
    return lines.Follow({"/old/m.py", line, "forward"}).Frame();
  };
  EXPECT_EQ(follow(1), "/new/n.py:3:forward");
  EXPECT_EQ(follow(2), "/new/n.py:4:forward");
  EXPECT_EQ(follow(3), "/new/n.py:1:forward");
  EXPECT_EQ(follow(4), "/new/n.py:4:forward [before]");
  EXPECT_EQ(follow(9), "/new/n.py:9:forward");
}

TEST(LineMatcher, LeavesAFileThatBothHave) {
  CodeOutline after = OutlineOfLines("a.py", {{1, "add"}});
  after.files.merge(OutlineOfLines("b.py", {{5, "mm"}}).files);
  const LineMatcher lines(OutlineOfLines("a.py", {{2, "mm"}}), after);
  EXPECT_EQ(lines.Follow({"a.py", 2, "forward"}).Frame(), "a.py:2:forward");
}

}  // namespace
}  // namespace torchtrace
