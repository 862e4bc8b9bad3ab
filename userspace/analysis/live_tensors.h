// One running process's tensors: those of its last census, how they grow, and what it has
// allocated.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>
#include "analysis/category.h"
#include "analysis/finding.h"
#include "analysis/growth.h"
#include "analysis/memory_nodes.h"
#include "analysis/tensor_replay.h"

namespace torchtrace {

class LiveTensors {
 public:
  struct Amount {
    uint64_t count = 0;
    uint64_t bytes = 0;
  };
  using Amounts = std::map<TensorSite, Amount>;

  void OnAllocation(Device device, const Place& place, uint64_t bytes);
  // `replay` must have had the record already.
  void OnCensus(const Census& census, const TensorReplay& replay);

  std::optional<Nanos> counted_at() const { return counted_at_; }
  const Amounts& alive() const { return alive_; }
  std::map<Device, CategoryBytes> ByCategory() const;
  // `factor` scales what windows saw up to all the time. No figure ever falls, though it may.
  const Amounts& Allocated(double factor);

  // The line with the most bytes that outlive their step. Empty if none was seen making them.
  std::string KeepingLocation(Device device, const Definitions& definitions) const;
  // The CPU's shows in the breakdown, beside whatever else grows there.
  std::vector<Finding> FindGpuGrowth(uint32_t pid, const Definitions& definitions) const;

 private:
  std::optional<Nanos> counted_at_;
  Amounts alive_;
  Amounts seen_allocated_;
  Amounts allocated_;
  // A census falls anywhere in a step, so these are of what the one before it found too.
  std::map<std::pair<Device, ContextId>, uint64_t> kept_;
  std::map<Device, std::vector<Level>> levels_;
};

}  // namespace torchtrace
