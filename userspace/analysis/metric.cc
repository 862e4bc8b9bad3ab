#include "analysis/metric.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

namespace torchtrace {
namespace {

// In the order of the enum.
constexpr std::array<std::pair<std::string_view, std::string_view>, 12> kNamesAndTitles = {{
    {"cpu", "CPU time in ops"},
    {"gpu", "GPU time"},
    {"wall", "Wall time of each thread, waiting included"},
    {"on-cpu", "Time on a processor"},
    {"allocated", "Tensor memory allocated in ops"},
    {"gpu-allocated", "GPU memory allocated in ops"},
    {"peak", "Tensor memory at the peak"},
    {"live", "Tensor memory alive at the end"},
    {"resident", "Memory that became resident and still is"},
    {"heap", "malloc's blocks alive at the end"},
    {"heap-peak", "malloc's blocks at their peak"},
    {"heap-allocated", "Bytes that malloc gave out"},
}};

}  // namespace

std::string_view TitleOf(Metric metric) {
  return kNamesAndTitles.at(static_cast<size_t>(metric)).second;
}

absl::StatusOr<Metric> ParseMetric(std::string_view text) {
  if (text == "self_cpu_time_total") return Metric::kCpu;
  if (text == "self_cuda_time_total") return Metric::kGpu;
  for (size_t i = 0; i < kNamesAndTitles.size(); ++i) {
    if (text == kNamesAndTitles.at(i).first) return static_cast<Metric>(i);
  }
  return Problem(absl::StatusCode::kInvalidArgument, fmt::format("'{}' is not a metric", text),
                 fmt::format("Use {}.", kMetricNames));
}

uint64_t AmountOf(const Usage& usage, Metric metric) {
  if (IsTime(metric))
    return static_cast<uint64_t>(
        std::max<Nanos>(metric == Metric::kGpu ? usage.gpu.time : usage.time, 0));
  return metric == Metric::kGpuAllocated ? usage.gpu.allocated_bytes : usage.allocated_bytes;
}

std::string FormatAmount(uint64_t amount, Metric metric) {
  return IsTime(metric) ? FormatDuration(static_cast<Nanos>(amount)) : FormatBytes(amount);
}

}  // namespace torchtrace
