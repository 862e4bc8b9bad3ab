// All that the probes know of the processor: x86-64 and its System V calling convention.
#pragma once

// The kernel's layout, which is fixed by its ptrace ABI.
struct pt_regs {
  unsigned long r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
  unsigned long orig_ax, ip, cs, flags, sp, ss;
};

#define ARGUMENT_1(regs) ((regs)->di)
#define ARGUMENT_2(regs) ((regs)->si)
#define ARGUMENT_3(regs) ((regs)->dx)
#define RETURN_VALUE(regs) ((regs)->ax)
#define STACK_POINTER(regs) ((regs)->sp)
