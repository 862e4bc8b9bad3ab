// Says what held a GPU's memory when its allocator refused a request.
#pragma once

#include "analysis/finding.h"
#include "analysis/memory_report.h"

namespace torchtrace {

// The device must have a refusal.
Finding ExplainRefusal(const MemoryReport& report, const DeviceMemory& device);

}  // namespace torchtrace
