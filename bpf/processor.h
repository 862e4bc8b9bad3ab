// All that the probes know of the processor: x86-64 and its System V calling convention.
#pragma once

// The kernel's layout, which is fixed by its ptrace ABI.
struct pt_regs {
  unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
  unsigned long orig_ax, ip, cs, flags, sp, ss;
};

// As in linux/bpf_perf_event.h, which needs the C library's own pt_regs.
struct bpf_perf_event_data {
  struct pt_regs regs;
  unsigned long sample_period;
  unsigned long addr;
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
#define INSTRUCTION_POINTER(regs) ((regs)->ip)

// A system call's first three arguments are where a function's are.
#define SYSTEM_CALL_ARGUMENT_4(regs) ((regs)->r10)
#define SYSTEM_CALL_NUMBER(regs) ((regs)->orig_ax)
enum { kMmap = 9, kMunmap = 11, kBrk = 12, kMremap = 25, kMadvise = 28, kFutex = 202 };

// In the order of their DWARF numbers.
static __always_inline void SaveForUnwinding(__u64* saved, const struct pt_regs* regs) {
  saved[0] = regs->ax, saved[1] = regs->dx, saved[2] = regs->cx, saved[3] = regs->bx;
  saved[4] = regs->si, saved[5] = regs->di, saved[6] = regs->bp, saved[7] = regs->sp;
  saved[8] = regs->r8, saved[9] = regs->r9, saved[10] = regs->r10, saved[11] = regs->r11;
  saved[12] = regs->r12, saved[13] = regs->r13, saved[14] = regs->r14, saved[15] = regs->r15;
  saved[16] = regs->ip;
}

// What pthread_self() gives the current thread, in glibc and musl alike.
#define THREAD_POINTER(task) ((task)->thread.fsbase)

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
