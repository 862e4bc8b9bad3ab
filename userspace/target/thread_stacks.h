// What each thread of a process is doing, read without stopping it.
#pragma once

#include <span>
#include <vector>

#include "analysis/snapshot.h"
#include "target/memory.h"
#include "target/process_layout.h"

namespace torchtrace {

// In order of tid.
std::vector<ThreadSnapshot> ReadThreads(const ProcessMemory& memory, const TargetInfo& target);
// Those among `tids` that are still there.
std::vector<ThreadSnapshot> ReadThreads(const ProcessMemory& memory, const TargetInfo& target,
                                        std::span<const pid_t> tids);

}  // namespace torchtrace
