// Each process's memory over time, its tensors at their peak and at the end, and what grows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "analysis/call_tree.h"
#include "analysis/category.h"
#include "analysis/finding.h"
#include "analysis/host_history.h"
#include "analysis/metric.h"
#include "analysis/pinned_memory.h"
#include "analysis/query.h"
#include "analysis/tensor_replay.h"

namespace torchtrace {

struct TimelinePoint {
  Moment moment;
  CategoryBytes bytes;
};

struct Share {
  std::string name;  // Empty for the rest.
  uint64_t bytes = 0;
  uint64_t storages = 0;
};

struct DeviceMemory {
  ProcessStart process;
  Device device;
  std::vector<TimelinePoint> timeline;  // Never empty.
  size_t peak_index = 0;
  bool peak_is_lower_bound = false;
  std::vector<TensorLife> at_peak;  // Largest first.
  // For a process that exited, those at its last allocation: it frees the rest as it goes.
  std::vector<TensorLife> at_end;
  uint64_t most_reserved = 0;
  // How often a GPU's allocator refused a request, and what was alive the last time.
  uint64_t refusals = 0;
  size_t refusal_index = 0;
  std::vector<TensorLife> at_refusal;  // Largest first.

  const TimelinePoint& peak() const { return timeline[peak_index]; }
};

struct MemoryReport {
  Coverage coverage;
  std::vector<DeviceMemory> devices;  // The highest peak first.
  std::vector<ProcessHistory> hosts;  // Those with findings first, and then the largest.
  std::vector<PinnedMemory> pinned;
  std::vector<Finding> findings;  // The weightiest first.
  Definitions definitions;
  OpChains chains;

  Nanos start() const { return coverage.end - coverage.duration; }

  std::string LocationOf(const TensorLife& life) const;  // Empty if it is not known.
  std::string ModuleOf(const TensorLife& life) const;
  std::string OpOf(const TensorLife& life) const;  // The outermost op that made it.
  // Largest first.
  std::vector<Share> ByModule(const std::vector<TensorLife>& lives) const;
  std::vector<Share> ByLine(const std::vector<TensorLife>& lives) const;
  // For a metric of memory. Each process's own moment counts.
  CallTree TreeOf(Metric metric) const;
};

// The timeline has every change if there are at most `detail`, and otherwise a sample of them. It
// reads the capture twice: a storage's category is known only at its death.
absl::StatusOr<MemoryReport> BuildMemoryReport(const Survey& survey, CaptureSource source,
                                               size_t detail = 1000);

}  // namespace torchtrace
