// A process's memory by part, and its heap, for the snapshot and the memory report.
#pragma once

#include <cstddef>
#include <string>

#include "analysis/memory_report.h"
#include "output/json_writer.h"

namespace torchtrace {

// With a column for the change since `earlier`, if that is given.
std::string FormatBreakdown(const Breakdown& breakdown, const Breakdown* earlier, size_t width);
// The members "breakdown" and those that go with it.
void WriteBreakdown(JsonWriter& json, const Breakdown& breakdown);

std::string FormatHostHeading(const ProcessHistory& history, size_t width);
std::string FormatHostHistory(const MemoryReport& report, const ProcessHistory& history,
                              size_t rows, size_t width);
void WriteHostHistory(JsonWriter& json, const MemoryReport& report, const ProcessHistory& history,
                      size_t rows);

}  // namespace torchtrace
