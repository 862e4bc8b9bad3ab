// torchtrace memory FILE
#include "cli/capture_file.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "output/memory_json.h"
#include "output/memory_text.h"
#include "output/report_view.h"

namespace torchtrace {

absl::StatusOr<int> Run(const MemoryCommand& command) {
  constexpr size_t kDefaultTableRows = 8;
  TT_ASSIGN_OR_RETURN(CaptureFile file, CaptureFile::Open(command.file));
  const auto source = [&](RecordSink& sink) { return file.Read(sink); };
  TT_ASSIGN_OR_RETURN(const Survey survey, SurveyCapture(command.query, source));
  TT_ASSIGN_OR_RETURN(const MemoryReport report, BuildMemoryReport(survey, source));
  const size_t rows = RowLimit(command.rows, command.json, kDefaultTableRows);
  if (survey.scope.steps || !survey.scope.label.empty())
    Say("the tensors are those of the selected part. Resident memory is of the whole recording");
  if (command.json) {
    for (const std::string& warning : report.coverage.warnings) Say("warning: " + warning);
  }
  TT_RETURN_IF_ERROR(PrintResult(command.json ? FormatMemoryJson(report, rows)
                                              : FormatMemoryText(report, rows, OutputWidth())));
  return kExitDone;
}

}  // namespace torchtrace
