#include "record/beat_finder.h"

#include "record/module_calls.h"
#include "support.h"

namespace torchtrace {
namespace {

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

}  // namespace
}  // namespace torchtrace
