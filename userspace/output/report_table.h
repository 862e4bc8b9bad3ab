// The report as a table for people, in torch.profiler's columns.
#pragma once

#include <string>

#include "analysis/report.h"
#include "output/report_view.h"

namespace torchtrace {

// "PID 12 (python train.py), traced for 5.000s"
std::string FormatTitle(const Coverage& coverage);

// No line is wider than `width`.
std::string FormatReportTable(const Report& report, const ReportView& view, size_t width);

}  // namespace torchtrace
