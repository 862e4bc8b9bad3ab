// Where the probes of --heap go in a file that has a malloc.
#pragma once

#include <sys/types.h>

#include <map>
#include <vector>

#include "binary/elf_file.h"
#include "binary/processor.h"
#include "record/probe.h"

namespace torchtrace {

// A uretprobe is the cheaper way to see a result, and is not always safe.
struct HeapPlan {
  Sites with_uretprobes;
  Sites without_uretprobes;

  bool empty() const { return with_uretprobes.empty(); }
};

HeapPlan PlanHeapProbes(const ElfFile& file, Disassembler& disassembler, bool is_main_executable);

// Linux 6.11 made a uretprobe's return a system call, which a seccomp filter may answer by killing
// the process. Not every kernel since has the fix, and a filter can be added at any time.
bool MayUseUretprobes(pid_t pid);

}  // namespace torchtrace
