// torchtrace report FILE
#include "cli/report_command.h"

#include "base/file.h"
#include "capture/reader.h"
#include "cli/console.h"
#include "output/report_json.h"
#include "output/report_table.h"

namespace torchtrace {

absl::Status PrintReport(const Report& report, const ReportOptions& options) {
  constexpr size_t kDefaultTableRows = 25;
  const size_t rows = options.rows.value_or(options.json ? 0 : kDefaultTableRows);
  const ReportView view{.sort_by = options.sort_by, .rows = rows == 0 ? kUnlimited : rows};
  if (!options.json) return PrintResult(FormatReportTable(report, view, OutputWidth()));
  // The table shows them itself. JSON goes to a program, which may not.
  for (const std::string& warning : report.coverage.warnings) Say("warning: " + warning);
  return PrintResult(FormatReportJson(report, view));
}

absl::StatusOr<int> Run(const ReportCommand& command) {
  const absl::StatusOr<UniqueFd> file = OpenForReading(command.file);
  if (!file.ok()) {
    return Problem(file.status().code(), CauseOf(file.status()),
                   absl::IsPermissionDenied(file.status())
                       ? "A capture is private to whoever recorded it. Have them chown or chmod it."
                       : "Give the path that the recording printed.");
  }
  ReportBuilder builder;
  TT_RETURN_IF_ERROR(Explain(ReadCapture(file->get(), builder), command.file,
                             "Give the path that the recording printed."));
  TT_RETURN_IF_ERROR(PrintReport(builder.Build(), command.report));
  return kExitDone;
}

}  // namespace torchtrace
