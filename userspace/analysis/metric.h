// What gives a stack its weight in an export.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "analysis/call.h"
#include "base/status.h"

namespace torchtrace {

enum class Metric {
  kCpu,
  kGpu,
  kWall,
  kOnCpu,
  kAllocated,
  kGpuAllocated,
  kPeak,
  kLive,
  kResident,
  kHeap,
  kHeapPeak,
  kHeapAllocated
};

inline constexpr std::string_view kMetricNames =
    "cpu, gpu, wall, on-cpu, allocated, gpu-allocated, peak, live, resident, heap, heap-peak or "
    "heap-allocated";

inline bool IsTime(Metric metric) { return metric <= Metric::kOnCpu; }
inline bool IsSampled(Metric metric) { return metric == Metric::kWall || metric == Metric::kOnCpu; }
// Whether the memory report has it, and not the rows of calls.
inline bool IsOfMemory(Metric metric) { return metric >= Metric::kPeak; }
inline bool IsOfHost(Metric metric) { return metric >= Metric::kResident; }

absl::StatusOr<Metric> ParseMetric(std::string_view text);
std::string_view TitleOf(Metric metric);

// Nanoseconds or bytes.
uint64_t AmountOf(const Usage& usage, Metric metric);
std::string FormatAmount(uint64_t amount, Metric metric);

}  // namespace torchtrace
