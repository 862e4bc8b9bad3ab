// What each thread of a process is doing, read without stopping it.
#pragma once

#include <vector>

#include "analysis/snapshot.h"
#include "target/memory.h"
#include "target/process_layout.h"

namespace torchtrace {

// In order of tid.
std::vector<ThreadSnapshot> ReadThreads(const ProcessMemory& memory, const TargetInfo& target);

}  // namespace torchtrace
