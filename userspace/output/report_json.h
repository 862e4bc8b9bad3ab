// The report for programs. docs/report.md defines the fields.
#pragma once

#include <string>

#include "analysis/report.h"
#include "output/report_view.h"

namespace torchtrace {

std::string FormatReportJson(const Report& report, const ReportView& view);

}  // namespace torchtrace
