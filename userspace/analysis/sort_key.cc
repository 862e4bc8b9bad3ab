#include "analysis/sort_key.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "absl/strings/str_replace.h"

namespace torchtrace {
namespace {

constexpr std::array<std::pair<std::string_view, Measure>, 16> kKeys = {{
    {"self_cpu_time_total", Measure::kSelfTime},
    {"cpu_time_total", Measure::kTotalTime},
    {"cpu_time", Measure::kAverageTime},
    {"cpu_memory_usage", Measure::kAllocated},
    {"self_cpu_memory_usage", Measure::kSelfAllocated},
    {"cpu_memory_freed", Measure::kFreed},
    {"self_cpu_memory_freed", Measure::kSelfFreed},
    {"count", Measure::kCount},
    {"self_cuda_time_total", Measure::kSelfGpuTime},
    {"cuda_time_total", Measure::kTotalGpuTime},
    {"cuda_time", Measure::kAverageGpuTime},
    {"cuda_memory_usage", Measure::kGpuAllocated},
    {"self_cuda_memory_usage", Measure::kSelfGpuAllocated},
    {"cuda_memory_freed", Measure::kGpuFreed},
    {"cuda_launches", Measure::kLaunches},
    {"cuda_wait", Measure::kGpuWait},
}};

}  // namespace

uint64_t ValueOf(const OpRow& row, Measure measure) {
  switch (measure) {
    case Measure::kSelfTime:
      return static_cast<uint64_t>(row.self.time);
    case Measure::kTotalTime:
      return static_cast<uint64_t>(row.total.time);
    case Measure::kAverageTime:
      return static_cast<uint64_t>(row.AverageTime());
    case Measure::kAllocated:
      return row.total.allocated_bytes;
    case Measure::kSelfAllocated:
      return row.self.allocated_bytes;
    case Measure::kFreed:
      return row.total.freed_bytes;
    case Measure::kSelfFreed:
      return row.self.freed_bytes;
    case Measure::kCount:
      return row.count;
    case Measure::kSelfGpuTime:
      return static_cast<uint64_t>(row.self.gpu.time);
    case Measure::kTotalGpuTime:
      return static_cast<uint64_t>(row.total.gpu.time);
    case Measure::kAverageGpuTime:
      return static_cast<uint64_t>(row.AverageGpuTime());
    case Measure::kGpuAllocated:
      return row.total.gpu.allocated_bytes;
    case Measure::kSelfGpuAllocated:
      return row.self.gpu.allocated_bytes;
    case Measure::kGpuFreed:
      return row.total.gpu.freed_bytes;
    case Measure::kLaunches:
      return row.total.gpu.launches;
    case Measure::kGpuWait:
      return static_cast<uint64_t>(row.total.gpu.wait);
  }
  return 0;
}

absl::StatusOr<Measure> ParseSortKey(std::string_view key) {
  // torch.profiler takes each of these three words for the accelerator.
  const std::string canonical =
      absl::StrReplaceAll(std::string(key), {{"device", "cuda"}, {"xpu", "cuda"}});
  std::vector<std::string_view> names;
  for (const auto& [name, measure] : kKeys) {
    if (name == canonical) return measure;
    names.push_back(name);
  }
  return Problem(absl::StatusCode::kInvalidArgument, fmt::format("'{}' is not a sort key", key),
                 fmt::format("Use one of: {}.", fmt::join(names, ", ")));
}

std::vector<std::string> SortKeyNames() {
  std::vector<std::string> names;
  names.reserve(kKeys.size());
  for (const auto& [name, measure] : kKeys) names.emplace_back(name);
  return names;
}

void SortRows(std::vector<OpRow>& rows, Measure measure) {
  std::stable_sort(rows.begin(), rows.end(), [&](const OpRow& a, const OpRow& b) {
    return std::pair(ValueOf(a, measure), a.self.time) >
           std::pair(ValueOf(b, measure), b.self.time);
  });
}

}  // namespace torchtrace
