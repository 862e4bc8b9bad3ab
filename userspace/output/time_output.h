// The breakdown of wall time, as text and as JSON.
#pragma once

#include <string>
#include "analysis/time_report.h"
#include "output/json_writer.h"

namespace torchtrace {

// Empty if there are no samples.
std::string FormatTimeText(const TimeReport& report, size_t width);
// The member "time".
void WriteTime(JsonWriter& json, const TimeReport& report, size_t rows);

}  // namespace torchtrace
