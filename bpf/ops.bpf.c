// Entries to and exits from everything that gets a row, and the catch of an exception, which skips
// exits.
#include "bpf/cookie.h"
#include "bpf/items.h"
#include "bpf/python_stack.h"

struct CallPlan call_plans[kMaxCallPlans];

static __always_inline void AddItems(struct ThreadState* thread, const struct CallPlan* plan) {
  const __u64 subject = thread->entry.arguments[AT_MOST(plan->subject_slot, 4)];
  const __u64 next = thread->entry.arguments[AT_MOST(plan->subject_slot, 4) + 1];
  switch (plan->kind) {
    case kCallOp:
      for (int i = 0; i < kMaxPlannedArguments && i < plan->planned; ++i)
        AddPlannedArgument(thread, &plan->arguments[i]);
      if (plan->argument_count != kUnknownArgumentCount) AddCount(thread, plan->argument_count);
      break;
    case kCallBoxed:
      AddBoxedOp(thread, subject);
      AddVector(thread, kListOfIValues, next, IVALUE_BYTES);
      break;
    case kCallEvaluate:
      AddNode(thread, subject);
      AddCount(thread, 0);
      break;
    case kCallNode:
      AddNode(thread, subject);
      AddVector(thread, kListOfTensors, next, 8);
      break;
    case kCallFunction:
      AddText(thread, ReadWord(subject + PYTHON_TYPE_NAME_OFFSET));
      if (thread->layout.python.tuple_items == 0) break;
      AddList(thread, kListOfPythonObjects, next + thread->layout.python.tuple_items,
              ReadWord(next + PYTHON_SIZE_OFFSET));
      break;
    case kCallGpuMarker:
      AddLaunch(thread, next, thread->entry.arguments[2]);
      AddText(thread, subject);
      break;
    case kCallLabel:
    case kCallRegion:
      // Both of libstdc++'s strings start with a pointer to their characters.
      AddText(thread, plan->kind == kCallLabel ? ReadWord(subject) : subject);
      AddCount(thread, 0);
      break;
  }
}

UPROBE
int OnOpEnter(struct pt_regs* regs) {
  const __u64 cookie = CookieOf(regs);
  if (!IsInWindow(cookie >> 32)) return 0;
  const __u64 started = bpf_ktime_get_ns();
  const struct CallPlan* plan = &call_plans[AT_MOST((__u32)cookie, kMaxCallPlans - 1)];
  struct ThreadState* thread = CurrentThread(1);
  if (thread) {
    Refresh(thread, cookie >> 32);
    SaveRegisters(&thread->entry, regs);
  }
  // An entry with no stack before it would be charged to the wrong line.
  const int has_stack = thread && UpdateStack(thread);
  if (thread && plan->kind < kCallLabel) ++thread->depth;
  if (!thread || !has_stack) {
    __sync_fetch_and_add(&lost_events, 1);
    return 0;
  }
  thread->word_count = thread->overflowed = 0;
  AddItems(thread, plan);
  // Last, so that the op's time does not include the reading.
  thread->call = (struct CallEvent){MakeHeader(kEventOpEnter, cookie >> 32), STACK_POINTER(regs),
                                    (__u32)cookie};
  thread->call.reading = AT_MOST(thread->call.header.time - started, MOST_READING_NANOSECONDS);
  Charge(MeterOf(cookie >> 32), thread->call.reading);
  Emit(&thread->call, sizeof(thread->call) + AT_MOST(thread->word_count, kMaxItemWords) * 8);
  return 0;
}

static __always_inline int EmitLeaving(struct pt_regs* regs, __u32 kind) {
  const __u64 cookie = CookieOf(regs);
  if (!IsInWindow(cookie >> 32)) return 0;
  struct CallEvent event = {MakeHeader(kind, cookie >> 32), STACK_POINTER(regs), (__u32)cookie};
  Emit(&event, sizeof(event));
  struct ThreadState* thread = CurrentThread(0);
  if (thread && kind == kEventCatch) thread->heap_call.stack_pointer = 0;  // operator new threw.
  if (thread && thread->depth > 0) thread->depth = kind == kEventCatch ? 0 : thread->depth - 1;
  return 0;
}

UPROBE
int OnOpExit(struct pt_regs* regs) { return EmitLeaving(regs, kEventOpExit); }

UPROBE
int OnCatch(struct pt_regs* regs) { return EmitLeaving(regs, kEventCatch); }

// RecordFunction::RecordFunction(this, scope)
UPROBE
int OnLabelMade(struct pt_regs* regs) {
  return EmitAddress(regs, kEventLabelMade, ARGUMENT_1(regs), 0);
}

// RecordFunction::end(this)
UPROBE
int OnLabelEnd(struct pt_regs* regs) {
  return EmitAddress(regs, kEventLabelEnd, ARGUMENT_1(regs), 0);
}

// The payload is a Span.
UPROBE
int OnSpanEnd(struct pt_regs* regs) {
  return EmitAddress(regs, kEventLabelEnd, (__u32)CookieOf(regs), 0);
}

// impl::set_gradient_edge(variable, edge). An Edge starts with a pointer to its node.
UPROBE
int OnNodeMade(struct pt_regs* regs) {
  const __u64 node = ReadWord(ARGUMENT_2(regs));
  return node != 0 ? EmitAddress(regs, kEventNodeMade, node, FingerprintOf(node)) : 0;
}

SEC("raw_tracepoint/sched_process_exit")
int OnThreadExit(void* context) {
  const __u32 tid = bpf_get_current_pid_tgid();
  bpf_map_delete_elem(&threads, &tid);
  return 0;
}
