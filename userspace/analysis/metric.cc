#include "analysis/metric.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

namespace torchtrace {

absl::StatusOr<Metric> ParseMetric(std::string_view text) {
  if (text == "cpu" || text == "self_cpu_time_total") return Metric::kCpu;
  if (text == "allocated") return Metric::kAllocated;
  if (text == "peak") return Metric::kPeak;
  if (text == "live") return Metric::kLive;

  constexpr std::string_view kRemedy = "Use cpu (or self_cpu_time_total), allocated, peak or live.";
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kNotRecorded = {{
      {"gpu", "GPU time"},
      {"self_cuda_time_total", "GPU time"},
      {"wall", "wall-clock samples"},
      {"resident", "data on resident memory"},
  }};
  for (const auto& [name, data] : kNotRecorded) {
    if (text != name) continue;
    return Problem(absl::StatusCode::kNotFound,
                   fmt::format("the capture has no {}, which the metric {} needs", data, name),
                   kRemedy);
  }
  return Problem(absl::StatusCode::kInvalidArgument, fmt::format("'{}' is not a metric", text),
                 kRemedy);
}

uint64_t AmountOf(const Usage& usage, Metric metric) {
  return metric == Metric::kCpu ? static_cast<uint64_t>(std::max<Nanos>(usage.time, 0))
                                : usage.allocated_bytes;
}

std::string FormatAmount(uint64_t amount, Metric metric) {
  return metric == Metric::kCpu ? FormatDuration(static_cast<Nanos>(amount)) : FormatBytes(amount);
}

}  // namespace torchtrace
