#include "record/event_translator.h"

#include "support.h"

namespace torchtrace {
namespace {

using testing::ElementsAre;

class EventTranslatorTest : public testing::Test {
 protected:
  EventTranslatorTest() { translator.Admit(kProcess, 10); }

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
  template <typename Event>
  void Send(const Event& event) {
    translator.Translate({reinterpret_cast<const char*>(&event), sizeof event});
  }

  RecordList out;
  EventTranslator translator{out};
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

TEST_F(EventTranslatorTest, ADismissedProcessIsSilent) {
  translator.Dismiss(kProcess);
  Call(kEventOpEnter, 20, 1000, kAddmm);
  EXPECT_THAT(out.records, testing::IsEmpty());
}

}  // namespace
}  // namespace torchtrace
