// The orders in which rows can be listed, under torch.profiler's names for them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/row_table.h"
#include "base/status.h"

namespace torchtrace {

enum class Measure {
  kSelfTime,
  kTotalTime,
  kAverageTime,
  kAllocated,
  kSelfAllocated,
  kFreed,
  kSelfFreed,
  kCount,
  kSelfGpuTime,
  kTotalGpuTime,
  kAverageGpuTime,
  kGpuAllocated,
  kSelfGpuAllocated,
  kGpuFreed,
  kLaunches,
  kGpuWait,
};

absl::StatusOr<Measure> ParseSortKey(std::string_view key);
std::vector<std::string> SortKeyNames();

uint64_t ValueOf(const OpRow& row, Measure measure);

// Largest first. Ties go by own time, then keep their order.
void SortRows(std::vector<OpRow>& rows, Measure measure);

}  // namespace torchtrace
