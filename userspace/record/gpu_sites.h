// Where the probes go in CUDA's runtime, its driver, or the CUPTI shim.
#pragma once

#include "binary/elf_file.h"
#include "binary/processor.h"
#include "capture/interner.h"
#include "record/call_table.h"
#include "record/probe.h"

namespace torchtrace {

// The groups go in and out at different times.
struct GpuPlan {
  Sites calls;  // Needless while a shim marks the calls.
  Sites pinning;
  Sites shim_batches;
  Sites shim_calls;
  Sites shim_collect;  // With its batches, this makes the shim collect.
  Sites shim_finalize;
  bool is_driver = false;

  bool empty() const { return calls.empty() && pinning.empty() && shim_batches.empty(); }
};

GpuPlan PlanGpuProbes(const ElfFile& file, Disassembler& disassembler, Interner& names,
                      CallTable& calls);

}  // namespace torchtrace
