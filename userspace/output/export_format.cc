#include "output/export_format.h"

#include <fmt/format.h>

namespace torchtrace {

absl::StatusOr<ExportFormat> ParseExportFormat(std::string_view text) {
  if (text == "folded") return ExportFormat::kFolded;
  if (text == "flamegraph") return ExportFormat::kFlameGraph;
  if (text == "chrome") return ExportFormat::kChrome;
  if (text == "tensorboard") return ExportFormat::kTensorboard;
  if (text == "pprof") return ExportFormat::kPprof;
  if (text == "csv") return ExportFormat::kCsv;
  if (text == "memory-timeline") return ExportFormat::kMemoryTimeline;
  if (text == "snapshot") return ExportFormat::kSnapshot;

  const std::string remedy = fmt::format("Use {}.", kExportFormats);
  if (text == "html")
    return Problem(absl::StatusCode::kNotFound, "this version cannot write the format html",
                   remedy);
  return Problem(absl::StatusCode::kInvalidArgument, fmt::format("'{}' is not a format", text),
                 remedy);
}

}  // namespace torchtrace
