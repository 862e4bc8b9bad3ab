// The memory report for programs. docs/memory.md defines the fields.
#pragma once

#include <cstddef>
#include <string>

#include "analysis/memory_report.h"

namespace torchtrace {

std::string FormatMemoryJson(const MemoryReport& report, size_t rows);

// In the form of torch.profiler's export_memory_timeline.
std::string FormatMemoryTimeline(const DeviceMemory& device, const CaptureInfo& info);

}  // namespace torchtrace
