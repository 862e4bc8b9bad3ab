// The report's rows for a spreadsheet, under the names that they have in JSON.
#pragma once

#include "analysis/report.h"
#include "output/byte_stream.h"
#include "output/report_view.h"

namespace torchtrace {

void WriteReportCsv(const Report& report, const ReportView& view, ByteStream& out);

}  // namespace torchtrace
