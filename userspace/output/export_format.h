// The names of the formats that a capture can be exported in.
#pragma once

#include <string_view>

#include "base/status.h"

namespace torchtrace {

enum class ExportFormat {
  kFolded,
  kFlameGraph,
  kChrome,
  kTensorboard,
  kPprof,
  kCsv,
  kMemoryTimeline,
  kSnapshot,
  kHtml
};

inline constexpr std::string_view kExportFormats =
    "html, folded, flamegraph, chrome, tensorboard, pprof, csv, memory-timeline or snapshot";

absl::StatusOr<ExportFormat> ParseExportFormat(std::string_view text);

}  // namespace torchtrace
