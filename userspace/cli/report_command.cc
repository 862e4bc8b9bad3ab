// torchtrace report FILE
#include "cli/report_command.h"

#include "cli/capture_file.h"
#include "cli/console.h"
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
  TT_ASSIGN_OR_RETURN(CaptureFile file, CaptureFile::Open(command.files.front()));
  const auto source = [&](RecordSink& sink) { return file.Read(sink); };
  ReportBuilder builder = FirstPass(command.report.query);
  TT_RETURN_IF_ERROR(source(builder));
  TT_ASSIGN_OR_RETURN(const Report report, FinishReport(builder, command.report.query, source));
  TT_RETURN_IF_ERROR(PrintReport(report, command.report));
  return kExitDone;
}

}  // namespace torchtrace
