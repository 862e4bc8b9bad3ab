#include "binary/probe_sites.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

// Functions in the shapes that compilers give an op. A label marks each site that is expected.
asm(R"(
  .pushsection .text
  .macro mark name
  .globl \name
  \name:
  .endm

  mark Joined
  endbr64
  mark JoinedEntry
  push %rbx
  test %edi, %edi
  jne 2f
  call *%rax
1:test %ebx, %ebx
  mark JoinedExit
  je 3f
  call *%rdx
3:pop %rbx
  ret
2:call *%rcx
  jmp 1b
  mark JoinedEnd

  mark BranchesOnlyBefore
  push %rbx
  test %edi, %edi
  je 1f
  inc %edi
1:call *%rax
  pop %rbx
  mark BranchesOnlyBeforeExit
  ret
  mark BranchesOnlyBeforeEnd

  mark Looping
  push %rbx
  call *%rax
1:dec %ebx
  jne 1b
  pop %rbx
  mark LoopingExit
  ret
  mark LoopingEnd

  mark TwoTails
  push %rbx
  test %edi, %edi
  jne 2f
  call *%rax
  mark TwoTailsFirstExit
  je 1f
  call *%rdx
1:pop %rbx
  ret
2:call *%rcx
  pop %rbx
  mark TwoTailsSecondExit
  ret
  mark TwoTailsEnd

  mark Guarded
  push %rbx
1:call *%rax
  mov 8(%rsp), %rdx
  sub %fs:0x28, %rdx
  mark GuardedExit
  jne 2f
  pop %rbx
  ret
2:call *%rdx
  jmp 1b
  mark GuardedEnd

  mark ColdLoop
  push %rbx
  call *%rax
1:test %eax, %eax
  jne 2f
  pop %rbx
  mark ColdLoopExit
  ret
  mark ColdLoopEnd
2:call *%rdx
  jmp 1b

  mark Switching
  push %rbx
  jmp *%rdx
  call *%rax
  je 1f
1:pop %rbx
  mark SwitchingExit
  ret
  mark SwitchingEnd

  mark Tabled
  cmp $1, %edi
  mark TabledEntry
  ja 2f
  lea 4f(%rip), %rdx
  jmp *%rdx
1:inc %edi
2:call *%rax
  mark TabledExit
  je 3f
  call *%rdx
3:ret
  mark TabledEnd
4:.long 1b - 4b, 2b - 4b

  mark TailCalling
  test %edi, %edi
  jne 1f
  ret
  mark TailCallingEnd
1:jmp *%rax
  .fill 32, 1, 0xcc
  .popsection
)");

extern "C" const char Joined[], JoinedEntry[], JoinedExit[], JoinedEnd[], BranchesOnlyBefore[],
    BranchesOnlyBeforeExit[], BranchesOnlyBeforeEnd[], Looping[], LoopingExit[], LoopingEnd[],
    TwoTails[], TwoTailsFirstExit[], TwoTailsSecondExit[], TwoTailsEnd[], Guarded[], GuardedExit[],
    GuardedEnd[], ColdLoop[], ColdLoopExit[], ColdLoopEnd[], Switching[], SwitchingExit[],
    SwitchingEnd[], Tabled[], TabledEntry[], TabledExit[], TabledEnd[], TailCalling[],
    TailCallingEnd[];

namespace torchtrace {
namespace {

using testing::ElementsAre;

uint64_t AddressOf(const char* label) { return reinterpret_cast<uint64_t>(label); }
ProbeSite Emulated(const char* label) { return {AddressOf(label), true}; }
ProbeSite Stepped(const char* label) { return {AddressOf(label), false}; }

std::string_view OwnCode(uint64_t address) { return {Joined + (address - AddressOf(Joined)), 32}; }

absl::StatusOr<std::vector<ProbeSite>> Exits(const char* start, const char* end) {
  const AddressRange function{AddressOf(start), AddressOf(end) - AddressOf(start)};
  TT_ASSIGN_OR_RETURN(const FlowGraph graph,
                      BuildFlowGraph(**Disassembler::Create(), OwnCode, function));
  return FindExitSites(graph);
}

TEST(ProbeSites, TheEntryIsPastEndbr64) {
  EXPECT_EQ(*FindEntrySite(**Disassembler::Create(), OwnCode, AddressOf(Joined)),
            Emulated(JoinedEntry));
}

TEST(ProbeSites, TheExitIsWhereThePathsJoinAfterTheCall) {
  EXPECT_THAT(*Exits(Joined, JoinedEnd), ElementsAre(Emulated(JoinedExit)));
}

TEST(ProbeSites, ABranchBeforeTheCallIsNoExit) {
  EXPECT_THAT(*Exits(BranchesOnlyBefore, BranchesOnlyBeforeEnd),
              ElementsAre(Stepped(BranchesOnlyBeforeExit)));
}

TEST(ProbeSites, ABranchInALoopIsNoExit) {
  EXPECT_THAT(*Exits(Looping, LoopingEnd), ElementsAre(Stepped(LoopingExit)));
  EXPECT_THAT(*Exits(ColdLoop, ColdLoopEnd), ElementsAre(Stepped(ColdLoopExit)));
}

TEST(ProbeSites, EachCopyOfTheTailGetsOneSite) {
  EXPECT_THAT(*Exits(TwoTails, TwoTailsEnd),
              ElementsAre(Emulated(TwoTailsFirstExit), Stepped(TwoTailsSecondExit)));
}

TEST(ProbeSites, AFailedStackCheckDoesNotReturn) {
  EXPECT_THAT(*Exits(Guarded, GuardedEnd), ElementsAre(Emulated(GuardedExit)));
}

TEST(ProbeSites, TheEntryIsPastAComparison) {
  EXPECT_EQ(*FindEntrySite(**Disassembler::Create(), OwnCode, AddressOf(Tabled)),
            Emulated(TabledEntry));
}

TEST(ProbeSites, ASwitchIsFollowedThroughItsTable) {
  EXPECT_THAT(*Exits(Tabled, TabledEnd), ElementsAre(Emulated(TabledExit)));
}

TEST(ProbeSites, ASwitchWithNoTableLeavesOnlyTheReturns) {
  EXPECT_THAT(*Exits(Switching, SwitchingEnd), ElementsAre(Stepped(SwitchingExit)));
}

TEST(ProbeSites, ATailCallIsRefused) { EXPECT_FALSE(Exits(TailCalling, TailCallingEnd).ok()); }

}  // namespace
}  // namespace torchtrace
