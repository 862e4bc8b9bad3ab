// Divides a machine's used memory into parts that do not overlap.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "analysis/machine_reading.h"

namespace torchtrace {

enum class PartGroup { kProcesses, kOther, kKernel, kUnexplained };

struct MachinePart {
  PartGroup group = PartGroup::kUnexplained;
  std::string_view key;
  std::string_view label;
  int64_t bytes = 0;
  std::optional<double> rate;
};

// They add up to `system.used()`. Each is measured but the last, the unexplained rest, which is
// negative if something was counted twice. `processes` is the sum of those that were read.
std::vector<MachinePart> DivideMachine(const SystemMemory& system, const MemoryKinds& processes);

}  // namespace torchtrace
