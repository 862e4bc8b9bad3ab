// torchtrace report FILE…
#include "cli/report_command.h"

#include <fmt/format.h>

#include "cli/console.h"
#include "cli/job_captures.h"
#include "output/report_json.h"
#include "output/report_table.h"

namespace torchtrace {

absl::Status PrintReport(const Report& report, const ReportOptions& options) {
  constexpr size_t kDefaultTableRows = 25;
  const ReportView view{.sort_by = options.sort_by.value_or(
                            report.gpu.time > 0 ? Measure::kSelfGpuTime : Measure::kSelfTime),
                        .rows = RowLimit(options.rows, options.json, kDefaultTableRows)};
  if (!options.json) return PrintResult(FormatReportTable(report, view, OutputWidth()));
  // The table shows them itself. JSON goes to a program, which may not.
  for (const std::string& warning : report.coverage.warnings) Say("warning: " + warning);
  return PrintResult(FormatReportJson(report, view));
}

absl::StatusOr<int> Run(const ReportCommand& command) {
  const Query& query = command.report.query;
  if (command.files.size() == 1) {
    TT_ASSIGN_OR_RETURN(const Report report, ReadReport(command.files.front(), query));
    TT_RETURN_IF_ERROR(PrintReport(report, command.report));
    return kExitDone;
  }
  // One machine's lost capture must not hide the others, nor pass unnoticed.
  TT_ASSIGN_OR_RETURN(JobReport job, ReadJobReport(command.files, query));
  for (const absl::Status& failure : job.left_out)
    job.report.coverage.warnings.insert(fmt::format("Left out: {}.", CauseOf(failure)));
  TT_RETURN_IF_ERROR(PrintReport(job.report, command.report));
  if (job.left_out.empty()) return kExitDone;
  return Explain(job.left_out.front(), fmt::format("the report lacks {} of {} captures",
                                                   job.left_out.size(), command.files.size()));
}

}  // namespace torchtrace
