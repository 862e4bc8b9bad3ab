#pragma once

#include "analysis/report.h"
#include "base/status.h"
#include "cli/commands.h"

namespace torchtrace {

absl::Status PrintReport(const Report& report, const ReportOptions& options);

}  // namespace torchtrace
