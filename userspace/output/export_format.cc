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
  if (text == "html") return ExportFormat::kHtml;
  return Problem(absl::StatusCode::kInvalidArgument, fmt::format("'{}' is not a format", text),
                 fmt::format("Use {}.", kExportFormats));
}

}  // namespace torchtrace
