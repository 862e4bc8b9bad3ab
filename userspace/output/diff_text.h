// Two captures side by side, for people.
#pragma once

#include <string>

#include "analysis/capture_diff.h"
#include "output/report_view.h"

namespace torchtrace {

// The rows must be in the view's order. No line is wider than `width`.
std::string FormatDiffText(const CaptureDiff& diff, const ReportView& view, size_t width);

}  // namespace torchtrace
