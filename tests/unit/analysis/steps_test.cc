#include "analysis/query.h"
#include "support.h"

namespace torchtrace {
namespace {

using testing::HasSubstr;

constexpr NameId kSgd{10};
constexpr NameId kAdam{11};
constexpr NameId kLoader{12};
constexpr NameId kNet{13};
constexpr NameId kLoss{14};
constexpr ContextId kInNet{1};
constexpr ContextId kElsewhere{2};

// Writes a job's records from a letter for each thing that it does, each in a slot of 10 ns:
// d fetches a batch, F starts the model, f goes on in it, l calls the loss module, s and a are two
// optimizers, ! loses events, and . idles.
std::vector<Record> SampleJob(std::string_view letters, Schedule schedule = {}) {
  std::vector<Record> events = {CaptureInfo{.schedule = schedule},
                                Name{kSgd, "Optimizer.step#SGD.step"},
                                Name{kAdam, "Optimizer.step#Adam.step"},
                                Name{kLoader, "enumerate(DataLoader)#Iter.__next__"},
                                Name{kNet, "Net"},
                                Name{kLoss, "Loss"},
                                Context{.id = kInNet, .module = kNet}};
  Nanos time = 0;
  for (const char letter : letters) {
    OpEnter enter{.time = time, .thread = kMain, .name = kAddmm, .context = kInNet};
    time += 10;
    if (letter == 'F' || letter == 'l') enter.starts_module = letter == 'F' ? kNet : kLoss;
    if (letter == 'd' || letter == 's' || letter == 'a') {
      enter.kind = OpKind::kLabel;
      enter.name = letter == 'd' ? kLoader : (letter == 's' ? kSgd : kAdam);
      enter.context = letter == 'a' ? kElsewhere : ContextId::kNone;
    }
    if (letter == '!') events.emplace_back(Loss{time, 10, 1});
    if (letter != '.' && letter != '!') events.insert(events.end(), {enter, Exit(time)});
  }
  return Recording(events, time);
}

absl::StatusOr<Report> Ask(const std::vector<Record>& records, const Query& query = {}) {
  const RecordSource source{records};
  ReportBuilder builder = FirstPass(query);
  source(builder).IgnoreError();
  return FinishReport(builder, query, source);
}

StepSummary StepsIn(std::string_view letters) { return Ask(SampleJob(letters))->steps; }

TEST(Steps, TheOptimizerComesFirstThenTheLoaderThenTheModule) {
  EXPECT_EQ(StepsIn("dFfdFfsdFfdFfs").source, StepSource::kOptimizer);
  EXPECT_EQ(StepsIn("dFfdFfsdFfdFfs").count, 2U);
  EXPECT_EQ(StepsIn("dFFdFFdFFd").source, StepSource::kDataLoader);
  EXPECT_EQ(StepsIn("dFFdFFdFFd").count, 3U);
  EXPECT_EQ(StepsIn("FffflFffflFfffl").marker, "Net");
  EXPECT_EQ(StepsIn("FffflFffflFfffl").count, 3U);
  EXPECT_EQ(StepsIn("fff").count, 0U);
}

TEST(Steps, StretchesCutByTheRecordingAreNoSteps) {
  EXPECT_EQ(StepsIn("fsFffsFffsFf").count, 2U);
  EXPECT_EQ(StepsIn("FFffFffFf").count, 2U);
}

TEST(Steps, OptimizersThatRunTogetherEndOneStep) {
  const StepSummary steps = StepsIn("FfsaFfsaFfsa");
  EXPECT_EQ(steps.count, 3U);
  EXPECT_EQ(steps.median, 40);
}

TEST(Steps, StatisticsLeaveOutTheFirstStepAndThoseWithLosses) {
  const StepSummary steps = StepsIn("F.......sFsFsF..sFsF!......s");
  EXPECT_EQ(steps.count, 6U);
  EXPECT_EQ(steps.median, 20);
  EXPECT_EQ(steps.p95, 40);
  EXPECT_EQ(steps.slowest.number, 3U);
}

TEST(Steps, AUserCanNameTheBoundary) {
  EXPECT_EQ(Ask(SampleJob("FfsFfs"), {.step_on = "aten::addmm"})->steps.count, 4U);
  EXPECT_THAT(CauseOf(Ask(SampleJob("Ffs"), {.steps = StepRange{}, .step_on = "nap"}).status()),
              HasSubstr("'nap'"));
}

TEST(Steps, ARangeSelectsCallsAndTime) {
  const Report report = *Ask(SampleJob("FfsF.fsFffsFfffs"), {.steps = *ParseStepRange("1:3")});
  EXPECT_EQ(report.steps.count, 2U);
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").count, 5U);
  EXPECT_EQ(report.outside_ops.time, 10);
  EXPECT_THAT(CauseOf(Ask(SampleJob("FsFs"), {.steps = *ParseStepRange("2:")}).status()),
              HasSubstr("0 to 1"));
}

TEST(Steps, AScheduleKeepsItsActiveSteps) {
  const Schedule schedule = *ParseSchedule("skip_first=1, wait=1,active=1,repeat=2");
  EXPECT_EQ(LengthOf(schedule), 5U);
  const Report report = *Ask(SampleJob("FsFsFfsFsFfffsFsFs", schedule));
  EXPECT_EQ(report.steps.count, 2U);
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").count, 6U);
}

TEST(Steps, AScheduleThatNeverBeganStillShowsTheRecording) {
  const Report report = *Ask(SampleJob("FsFs", *ParseSchedule("wait=5,active=1")));
  EXPECT_EQ(RowOf(report.ops, "aten::addmm").count, 2U);
  EXPECT_EQ(report.coverage.warnings.size(), 1U);
}

TEST(Steps, WrongRangesAndSchedulesAreRefused) {
  for (const char* text : {"", "a", "3:3", "1:2:3", "-1:"})
    EXPECT_FALSE(ParseStepRange(text).ok()) << text;
  for (const char* text :
       {"", "wait=1", "active", "active=-1", "active=1,active=2", "active=1,rest=2"}) {
    EXPECT_FALSE(ParseSchedule(text).ok()) << text;
  }
}

TEST(Steps, QuantilesHoldBeyondTheSampleSize) {
  StepStatistics statistics;
  for (Nanos i = 1; i <= 300'000; ++i) statistics.Add({.end = i});
  const StepSummary summary = statistics.Summarize(StepSource::kNamed, "");
  EXPECT_NEAR(static_cast<double>(summary.median), 150'000, 10);
  EXPECT_EQ(summary.slowest.duration(), 300'000);
}

}  // namespace
}  // namespace torchtrace
