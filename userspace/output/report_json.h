// The report for programs. docs/report.md defines the fields.
#pragma once

#include <string>

#include "analysis/report.h"
#include "output/json_writer.h"
#include "output/report_view.h"

namespace torchtrace {

// What could not be read is null.
void WriteShapes(JsonWriter& json, const std::optional<Shapes>& shapes);

void WriteRow(JsonWriter& json, const OpRow& row, const Grouping& grouping);

std::string FormatReportJson(const Report& report, const ReportView& view);

}  // namespace torchtrace
