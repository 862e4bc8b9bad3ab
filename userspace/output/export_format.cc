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

  const std::string remedy = fmt::format("Use {}.", kExportFormats);
  if (text == "html" || text == "memory-timeline" || text == "snapshot") {
    return Problem(
        absl::StatusCode::kNotFound,
        fmt::format("the capture has no data on live memory, which the format {} needs", text),
        remedy);
  }
  return Problem(absl::StatusCode::kInvalidArgument, fmt::format("'{}' is not a format", text),
                 remedy);
}

}  // namespace torchtrace
