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
  kSnapshot
};

inline constexpr std::string_view kExportFormats =
    "folded, flamegraph, chrome, tensorboard, pprof, csv, memory-timeline or snapshot";

// kNotFound for a format that this version cannot write, and kInvalidArgument for any other
// word.
absl::StatusOr<ExportFormat> ParseExportFormat(std::string_view text);

}  // namespace torchtrace
