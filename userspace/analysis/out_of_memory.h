// The finding for a process that the kernel killed for want of memory.
#pragma once

#include <vector>

#include "analysis/host_growth.h"

namespace torchtrace {

// `causes` are its other findings, the weightiest first.
Finding ExplainKill(const ProcessHistory& history, const OutOfMemory& kill,
                    const Definitions& definitions, const TensorEvidence& tensors,
                    const std::vector<Finding>& causes);

}  // namespace torchtrace
