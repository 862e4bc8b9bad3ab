// Entries to and exits from ops, and the catch of an exception, which skips exits.
#include "bpf/common.h"

static __always_inline int EmitCall(struct pt_regs* regs, __u32 kind) {
  const __u64 cookie = bpf_get_attach_cookie(regs);
  struct CallEvent* event = BeginEvent(kind, cookie >> 32, sizeof(*event));
  if (!event) return 0;
  event->stack_pointer = STACK_POINTER(regs);
  event->name = (__u32)cookie;
  SubmitEvent(event);
  return 0;
}

UPROBE
int OnOpEnter(struct pt_regs* regs) { return EmitCall(regs, kEventOpEnter); }

UPROBE
int OnOpExit(struct pt_regs* regs) { return EmitCall(regs, kEventOpExit); }

UPROBE
int OnCatch(struct pt_regs* regs) { return EmitCall(regs, kEventCatch); }
