// Where a process lies on the machine, and how much memory is left to it.
#pragma once

#include <sys/types.h>
#include <cstdint>
#include <optional>
#include "analysis/placement.h"
#include "capture/host.h"

namespace torchtrace {

Placement PlacementOf(pid_t pid);

// Its resident memory other than files. Nothing if it is gone.
std::optional<uint64_t> ResidentBytesOf(pid_t pid);
uint64_t OwnResidentBytes();

// The tightest of its cgroups' limits, or the machine's memory if that has less room.
MemoryLimit TightestLimitOf(pid_t pid);

}  // namespace torchtrace
