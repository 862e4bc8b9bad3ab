#include "record/event_translator.h"

#include "support.h"

namespace torchtrace {
namespace {

using testing::ElementsAre;

template <typename T>
std::string BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string Item(ItemKind kind, const std::vector<uint64_t>& words, uint16_t position = 0) {
  std::string bytes = BytesOf(
      ItemHeader{static_cast<uint8_t>(kind), 6, position, static_cast<uint32_t>(words.size())});
  for (const uint64_t word : words) bytes += BytesOf(word);
  return bytes;
}

std::string Text(const std::string& text) {
  std::vector<uint64_t> words(text.size() / 8 + 1);
  text.copy(reinterpret_cast<char*>(words.data()), text.size());
  return Item(kItemText, words);
}

class EventTranslatorTest : public testing::Test {
 protected:
  EventTranslatorTest() {
    for (const char* name : {"aten::linear", "aten::addmm", "aten::empty"})
      calls.Add({names.Intern(name), {.kind = kCallOp}});
    label_call = *calls.Add({names.Intern("(label)"), {.kind = kCallLabel}});
    boxed_call = *calls.Add({names.Intern("(boxed op)"), {.kind = kCallBoxed}});
    evaluate_call = *calls.Add({names.Intern("evaluate"), {.kind = kCallEvaluate}});
    translator.Describe(kProcess, {});
    translator.Admit(kProcess, 10);
    out.records.clear();
  }

  EventHeader Header(EventKind kind, Nanos time) const {
    return {.time = static_cast<uint64_t>(time),
            .process = 1,
            .tid = kMain.tid,
            .losses = losses,
            .kind = kind};
  }
  void Call(EventKind kind, Nanos time, uint64_t stack_pointer, NameId name = NameId::kNone) {
    Send(CallEvent{Header(kind, time), stack_pointer, static_cast<uint32_t>(name)});
  }
  void Memory(EventKind kind, Nanos time, uint64_t address, uint64_t bytes = 0) {
    Send(MemoryEvent{Header(kind, time), address, bytes});
  }
  void EnterWith(Nanos time, uint64_t stack_pointer, uint32_t call, const std::string& items) {
    translator.Translate(BytesOf(CallEvent{Header(kEventOpEnter, time), stack_pointer, call}) +
                         items);
  }
  // As Python does it: from inside an op that is hidden, and that the label outlives.
  void BeginLabel(Nanos time, const std::string& name, uint64_t object) {
    EnterWith(time, 500, boxed_call, Text("profiler::_record_function_enter_new"));
    EnterWith(time, 400, label_call, Text(name));
    Memory(kEventLabelMade, time, object);
    Send(CallEvent{Header(kEventOpExit, time), 480, boxed_call});
  }
  Report Table() const {
    std::vector<Record> records = Recording({});
    records.insert(records.end() - 2, out.records.begin(), out.records.end());
    return ReportOf(records);
  }
  template <typename Event>
  void Send(const Event& event) {
    translator.Translate(BytesOf(event));
  }

  RecordList out;
  Interner names{out};
  CallTable calls;
  Notices notices{out};
  EventTranslator translator{out, names, calls, notices};
  uint32_t label_call = 0;
  uint32_t boxed_call = 0;
  uint32_t evaluate_call = 0;
  uint32_t losses = 0;
};

TEST_F(EventTranslatorTest, AnEntryBeforeAdmissionLeavesAnOrphan) {
  Call(kEventOpEnter, 9, 1000, kAddmm);
  Call(kEventOpExit, 20, 900, kAddmm);
  EXPECT_THAT(out.records, ElementsAre(Record(OrphanExit{20, kMain, kAddmm})));
}

TEST_F(EventTranslatorTest, ACatchEndsOnlyTheCallsBelowIt) {
  Call(kEventOpEnter, 20, 1000, kLinear);
  Call(kEventOpEnter, 21, 800, kAddmm);
  Call(kEventOpEnter, 22, 600, kEmpty);
  Call(kEventCatch, 25, 500);  // Inside the innermost op.
  Call(kEventCatch, 30, 800);  // In the function that called addmm.
  Call(kEventOpExit, 40, 1000, kLinear);
  EXPECT_THAT(out.All<OpExit>(),
              ElementsAre(OpExit{30, kMain, Ending::kThrew}, OpExit{30, kMain, Ending::kThrew},
                          OpExit{40, kMain, Ending::kReturned}));
}

TEST_F(EventTranslatorTest, AMissedExitDoesNotMakeTheNextOpAChild) {
  Call(kEventOpEnter, 20, 1000, kLinear);
  Call(kEventOpEnter, 900, 1000, kAddmm);
  EXPECT_THAT(out.All<OpExit>(), ElementsAre(OpExit{20, kMain, Ending::kUnseen}));
}

TEST_F(EventTranslatorTest, AFreeGetsItsBlocksSizeOnce) {
  Memory(kEventAllocRequest, 20, 0, 64);
  Memory(kEventAllocResult, 21, 0x1000);
  Memory(kEventTensorFree, 22, 0x1000);
  Memory(kEventTensorFree, 23, 0x1000);
  EXPECT_THAT(out.records, ElementsAre(Record(TensorAlloc{21, kMain, 0x1000, 64}),
                                       Record(TensorFree{22, kMain, 0x1000, 64}),
                                       Record(TensorFree{23, kMain, 0x1000, 0})));
}

TEST_F(EventTranslatorTest, ALossForgetsOpenCallsAndSizes) {
  Call(kEventOpEnter, 20, 1000, kAddmm);
  Memory(kEventTensorAlloc, 21, 0x1000, 64);
  losses = 5;
  Memory(kEventTensorFree, 100, 0x1000);
  losses = 3;  // Read before the event above was queued.
  Call(kEventOpExit, 101, 900, kAddmm);
  EXPECT_THAT(out.All<Loss>(), ElementsAre(Loss{100, 79, 5}));
  EXPECT_EQ(out.All<TensorFree>().at(0).bytes, 0U);
  EXPECT_EQ(out.All<OrphanExit>().size(), 1U);
}

TEST_F(EventTranslatorTest, LabelsThatOverlapEachCountOnceWithAllTheirTime) {
  BeginLabel(100, "first", 0x1000);
  BeginLabel(110, "second", 0x2000);
  Memory(kEventLabelEnd, 120, 0x1000);
  Memory(kEventLabelEnd, 130, 0x9000);  // Some other RecordFunction.
  Memory(kEventLabelEnd, 150, 0x2000);
  const Report report = Table();
  ASSERT_EQ(report.ops.size(), 2U);
  EXPECT_EQ(RowOf(report.ops, "first").total.time, 20);
  EXPECT_EQ(RowOf(report.ops, "second").total.time, 40);
  EXPECT_EQ(RowOf(report.ops, "second").count, 1U);
}

TEST_F(EventTranslatorTest, ABoxedOpKeepsOnlyItsOwnArguments) {
  EnterWith(20, 500, boxed_call,
            Text("my::op") + Item(kItemSchema, {224, 112}) + Item(kItemTensor, {9}, 0) +
                Item(kItemTensor, {2, 3}, 1) + Item(kItemCount, {3}));
  EXPECT_THAT(out.All<Inputs>().at(0).arguments,
              ElementsAre(Argument{ArgumentKind::kTensor, 6, {2, 3}}, Argument{}));
}

TEST_F(EventTranslatorTest, ANodeIsLinkedToItsForwardOpOnlyIfItIsTheSameNode) {
  Call(kEventOpEnter, 20, 1000, kAddmm);
  Memory(kEventNodeMade, 21, 0x1000, 77);
  EnterWith(30, 1000, evaluate_call, Item(kItemNode, {0x1000, 0, 77}));
  EnterWith(40, 1000, evaluate_call, Item(kItemNode, {0x1000, 0, 78}));
  const std::vector<OpEnter> enters = out.All<OpEnter>();
  EXPECT_EQ(enters.at(1).forward_op, enters.at(0).id);
  EXPECT_EQ(enters.at(2).forward_op, 0U);
}

TEST_F(EventTranslatorTest, ADismissedProcessIsSilent) {
  translator.Dismiss(kProcess);
  Call(kEventOpEnter, 20, 1000, kAddmm);
  EXPECT_THAT(out.records, testing::IsEmpty());
}

}  // namespace
}  // namespace torchtrace
