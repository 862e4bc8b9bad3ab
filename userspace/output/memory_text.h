// The memory report for people.
#pragma once

#include <cstddef>
#include <string>

#include "analysis/memory_report.h"

namespace torchtrace {

// Each list has at most `rows`, and no line is wider than `width`.
std::string FormatMemoryText(const MemoryReport& report, size_t rows, size_t width);

}  // namespace torchtrace
