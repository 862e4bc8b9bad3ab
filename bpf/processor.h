// All that the probes know of the processor: x86-64 and its System V calling convention.
#pragma once

// The kernel's layout, which is fixed by its ptrace ABI.
struct pt_regs {
  unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
  unsigned long orig_ax, ip, cs, flags, sp, ss;
};

struct EntryRegisters {
  unsigned long arguments[6];
  unsigned long stack_pointer;
};

#define ARGUMENT_1(regs) ((regs)->di)
#define ARGUMENT_2(regs) ((regs)->si)
#define ARGUMENT_3(regs) ((regs)->dx)
#define RETURN_VALUE(regs) ((regs)->ax)
#define STACK_POINTER(regs) ((regs)->sp)

// What pthread_self() gives the current thread, in glibc and musl alike.
#define THREAD_POINTER(task) BPF_CORE_READ(task, thread.fsbase)

// At a function's entry. Slots 0 to 5 are the registers, and the rest the stack.
static __always_inline unsigned long ArgumentIn(const struct EntryRegisters* entry, unsigned slot) {
  if (slot < 6) return entry->arguments[slot];
  unsigned long word = 0;
  bpf_probe_read_user(&word, sizeof(word), (void*)(entry->stack_pointer + 8 * (slot - 5)));
  return word;
}

static __always_inline void SaveRegisters(struct EntryRegisters* entry,
                                          const struct pt_regs* regs) {
  *entry = (struct EntryRegisters){{regs->di, regs->si, regs->dx, regs->cx, regs->r8, regs->r9},
                                   regs->sp};
}
