#include "analysis/dossier.h"

#include "output/export_support.h"
#include "output/html_data.h"
#include "output/html_report.h"

namespace torchtrace {
namespace {

using ExcerptRole = ExcerptChoice::Role;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

constexpr NameId kSgdStep{30};

struct KeptCapture : RecordSource {
  Dossier Analysed(const Query& query = {}) const {
    return BuildDossier(Surveyed(query), *this).value();
  }
};

// A job under a budget, whose step is one call of addmm and then a beat.
class BeatingJob {
 public:
  BeatingJob& Window(bool is_open) {
    events_.emplace_back(SourceChange{now_, kProcess, Source::kOps, is_open_ = is_open});
    return *this;
  }
  BeatingJob& Steps(std::initializer_list<Nanos> lengths) {
    for (const Nanos length : lengths) {
      if (is_open_) events_.insert(events_.end(), {Enter(now_ + 1, kAddmm), Exit(now_ + 2)});
      now_ += length;
      events_.emplace_back(Sample{.time = now_, .thread = kMain, .running = length});
      events_.emplace_back(Beat{now_, kMain, StepSource::kOptimizer, kSgdStep});
    }
    return *this;
  }
  KeptCapture Capture() const {
    KeptCapture capture{Recording(events_, now_)};
    std::get<CaptureInfo>(capture.records.front()).budget = 50'000;
    return capture;
  }

 private:
  Nanos now_ = 0;
  bool is_open_ = true;
  std::vector<Record> events_ = {Name{kSgdStep, "Optimizer.step#SGD.step"}};
};

// Each one's role, length, and count of calls.
std::vector<std::tuple<ExcerptRole, Nanos, size_t>> OutlineOf(const Dossier& dossier) {
  std::vector<std::tuple<ExcerptRole, Nanos, size_t>> outline;
  for (const Excerpt& excerpt : dossier.excerpts) {
    size_t calls = 0;
    for (const Excerpt::Row& row : excerpt.rows)
      calls += row.track.kind == Track::Kind::kCalls ? row.happenings.size() : 0;
    outline.emplace_back(excerpt.choice.role, excerpt.choice.end - excerpt.choice.begin, calls);
  }
  return outline;
}

TEST(Excerpts, UnderABudgetTheTypicalStepIsOneThatHasCalls) {
  const KeptCapture capture =
      BeatingJob().Steps({9, 30, 50, 40}).Window(false).Steps({10, 10, 90, 10, 10}).Capture();
  const Dossier dossier = capture.Analysed();
  EXPECT_THAT(OutlineOf(dossier), ElementsAre(FieldsAre(ExcerptRole::kTypicalStep, 30, 1),
                                              FieldsAre(ExcerptRole::kSlowestStep, 90, 0),
                                              FieldsAre(ExcerptRole::kSlowestTracedStep, 50, 1)));
  EXPECT_EQ(dossier.excerpts[0].choice.traced, 30);
  EXPECT_EQ(dossier.excerpts[1].choice.traced, 0);
  EXPECT_EQ(dossier.excerpts[1].rows.at(0).track.kind, Track::Kind::kSamples);
  EXPECT_THAT(OutlineOf(capture.Analysed({.steps = StepRange{3, 5}})),
              ElementsAre(FieldsAre(ExcerptRole::kTypicalStep, 10, 0),
                          FieldsAre(ExcerptRole::kSlowestStep, 10, 0)));
}

TEST(Excerpts, AWindowStandsInWhereNoStepWasTraced) {
  EXPECT_THAT(
      OutlineOf(BeatingJob().Steps({70}).Window(false).Steps({10, 30, 20}).Capture().Analysed()),
      ElementsAre(FieldsAre(ExcerptRole::kTypicalStep, 20, 0),
                  FieldsAre(ExcerptRole::kSlowestStep, 30, 0),
                  FieldsAre(ExcerptRole::kLongestWindow, 70, 1)));
}

TEST(Excerpts, WithNoStepsTheBusiestSecondIsShown) {
  const KeptCapture capture{Recording(
      {Enter(10, kAddmm), Exit(20), Enter(5 * kSecond + 1, kLinear), Exit(5 * kSecond + 100)},
      9 * kSecond)};
  const Dossier dossier = capture.Analysed();
  EXPECT_THAT(OutlineOf(dossier),
              ElementsAre(FieldsAre(ExcerptRole::kBusiestSecond, kSecond, 1),
                          FieldsAre(ExcerptRole::kWholeRecording, 9 * kSecond, 2)));
  EXPECT_EQ(dossier.excerpts[0].choice.begin, 5 * kSecond);
}

TEST(Excerpts, TheShortestCallsMakeRoom) {
  std::vector<Record> events = {Enter(0, kLinear)};
  for (Nanos i = 1; i <= 20; ++i)
    events.insert(events.end(), {Enter(30 * i, kAddmm), Exit(30 * i + i * 7 % 20 + 1)});
  events.insert(events.end(), {Exit(900), Enter(0, kEmpty, kWorker), Exit(500, kWorker)});
  const KeptCapture capture{Recording(events)};
  ExcerptBuilder builder(capture.Surveyed(), {{.end = 1000}}, {.happenings = 4, .rows = 1});
  ASSERT_TRUE(capture(builder).ok());
  const Excerpt excerpt = std::move(builder).Build().at(0);
  std::vector<Nanos> lengths;
  for (const Happening& each : excerpt.rows.at(0).happenings) lengths.push_back(each.duration);
  EXPECT_THAT(lengths, ElementsAre(900, 19, 20));
  EXPECT_EQ(excerpt.shorter_left_out, 18);
  EXPECT_EQ(excerpt.longest_left_out, 18);
  EXPECT_EQ(excerpt.rows_left_out, 1);
}

TEST(Holdings, StoragesOfOnePlaceAreListedAsOneUntilTheyDie) {
  const KeptCapture capture{RecordingWithStacks(
      {SourceChange{0, kProcess, Source::kTensorAllocations, true}, Census{0, kProcess, 0},
       EnterAt(1, kAddmm, kInMain), TensorAlloc{1, kMain, 0x100, 10},
       TensorAlloc{2, kMain, 0x200, 20}, Exit(2), EnterAt(3, kEmpty, kInMain),
       TensorAlloc{3, kMain, 0x300, 25}, Exit(3), TensorFree{4, kMain, 0x200, 20},
       SourceChange{5, kProcess, Source::kTensorAllocations, false}, Census{9, kProcess, 2}})};
  const Holdings holdings = capture.Analysed().holdings;
  const auto alive_at = [&](size_t point) {
    std::vector<std::tuple<std::string, uint64_t, uint64_t>> rows;
    for (const Holding& each : holdings.lists[holdings.points.at(0).at(point).list])
      rows.emplace_back(holdings.holders[each.holder].op, each.bytes, each.storages);
    return rows;
  };
  EXPECT_THAT(alive_at(0), ElementsAre());
  EXPECT_THAT(alive_at(3),
              ElementsAre(FieldsAre("aten::addmm", 30, 2), FieldsAre("aten::empty", 25, 1)));
  EXPECT_THAT(alive_at(4),
              ElementsAre(FieldsAre("aten::empty", 25, 1), FieldsAre("aten::addmm", 10, 1)));
  EXPECT_EQ(holdings.holders.at(0).location, "/job/train.py:12");
  EXPECT_FALSE(holdings.points[0][3].precedes_gap);
  EXPECT_TRUE(holdings.points[0][4].precedes_gap);
}

TEST(Dossier, TimeIsSplitByPhase) {
  const KeptCapture capture{RecordingWithStacks(
      {Name{NameId{20}, "autograd::engine::evaluate_function: MmBackward0"},
       Name{NameId{21}, "/lib/torch/optim/sgd.py"},
       StackFrame{StackId{3}, StackId{1}, NameId{21}, NameId{8}, 5, true},
       Context{ContextId{3}, StackId{3}}, EnterAt(0, kAddmm, kInForward), Exit(10),
       EnterAt(10, NameId{20}, kInForward), EnterAt(11, kAddmm, kInForward), Exit(29), Exit(30),
       EnterAt(30, kAddmm, ContextId{3}), Exit(70)})};
  EXPECT_THAT(
      capture.Analysed().phases,
      ElementsAre(FieldsAre("backward", 20), FieldsAre("forward", 10), FieldsAre("optimizer", 40)));
}

// As a job does that numbers its labels.
KeptCapture CaptureOfManyNames(uint32_t count) {
  std::vector<Record> events;
  Nanos now = 0;
  for (uint32_t i = 1; i <= count; ++i) {
    events.insert(events.end(), {Name{NameId{100 + i}, "batch " + std::to_string(i)},
                                 Enter(now, NameId{100 + i}), Exit(now + i)});
    now += i;
  }
  return {Recording(events, now)};
}

TEST(Dossier, WhatIsCutIsSaidAndStaysInTheTotals) {
  constexpr uint32_t kCount = kMostPageFrames + 500;
  const Dossier dossier = CaptureOfManyNames(kCount).Analysed();
  EXPECT_THAT(dossier.left_out, ElementsAre("6,500 of 8,500 ops"));
  EXPECT_EQ(dossier.report.ops.back().self.time, 6501);
  EXPECT_EQ(dossier.whole_calls.self.time, Nanos{kCount} * (kCount + 1) / 2);
  EXPECT_THAT(FormatPageData(dossier, Metric::kCpu), HasSubstr(R"("left_out":501)"));
}

TEST(HtmlReport, NoNameOpensOrEndsAnElement) {
  const KeptCapture capture{RecordingOfCallNamed("</script><!-- script -->")};
  MemoryFile file;
  ASSERT_TRUE(WriteHtmlReport(capture.Surveyed(), capture, Metric::kCpu, file.stream()).ok());
  const std::string page = file.Finish();
  EXPECT_THAT(page, HasSubstr(R"("\u003c/script>\u003c!-- script -->")"));
  EXPECT_EQ(page.find("<!--"), std::string::npos);
}

}  // namespace
}  // namespace torchtrace
