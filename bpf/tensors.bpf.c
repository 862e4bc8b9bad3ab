// c10's CPU allocator.
#include "bpf/common.h"

static __always_inline int EmitMemory(struct pt_regs* regs, __u32 kind, __u64 address,
                                      __u64 bytes) {
  if (address == 0 && bytes == 0) return 0;  // An empty tensor.
  return EmitAddress(regs, kind, address, bytes);
}

// ProfiledCPUMemoryReporter::New(this, address, bytes)
UPROBE
int OnReporterNew(struct pt_regs* regs) {
  return EmitMemory(regs, kEventTensorAlloc, ARGUMENT_2(regs), ARGUMENT_3(regs));
}

// ProfiledCPUMemoryReporter::Delete(this, address)
UPROBE
int OnReporterDelete(struct pt_regs* regs) {
  return EmitMemory(regs, kEventTensorFree, ARGUMENT_2(regs), 0);
}

// alloc_cpu(bytes) and free_cpu(address) serve builds that may have inlined the reporter.
UPROBE
int OnAllocCpu(struct pt_regs* regs) {
  return EmitMemory(regs, kEventAllocRequest, 0, ARGUMENT_1(regs));
}

UPROBE
int OnAllocCpuReturn(struct pt_regs* regs) {
  return EmitMemory(regs, kEventAllocResult, RETURN_VALUE(regs), 0);
}

UPROBE
int OnFreeCpu(struct pt_regs* regs) {
  return EmitMemory(regs, kEventTensorFree, ARGUMENT_1(regs), 0);
}
