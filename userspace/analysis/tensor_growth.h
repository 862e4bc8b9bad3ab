// Finds the tensors that pile up step after step. Memory swings within a step, so this compares the
// lowest moments of successive runs of steps.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "analysis/finding.h"
#include "analysis/growth.h"
#include "analysis/step.h"
#include "analysis/tensor_replay.h"

namespace torchtrace {

class TensorGrowth {
 public:
  // `moments` are a sample of the process's, in order.
  TensorGrowth(std::span<const Moment> moments, const StepList& steps);

  void Add(const TensorLife& life);
  // Whether censuses between windows stand in for the lowest moments.
  bool goes_by_censuses() const { return !earlier_censuses_.empty(); }

  // One for ordinary tensors and one for those in shared memory, at most.
  std::vector<Finding> Findings(uint32_t pid, Device device, const Definitions& definitions) const;

 private:
  // The storages of one origin in the program, at each of the floors.
  struct Pile {
    std::vector<uint64_t> bytes;
    int64_t added_storages = 0;  // From the first floor to the last.
    // Of those that only a small view keeps alive, as far as a census saw.
    uint64_t bytes_behind_views = 0;
    uint64_t viewed_bytes = 0;

    void Merge(const Pile& other);
  };

  using LinesByRate = std::multimap<double, std::string, std::greater<>>;

  static bool SwingsBeside(const Pile& pile, const Growth& growth);
  LinesByRate GrowingLines(const std::map<std::string, Pile>& by_line) const;
  bool TakeCensusesForFloors(std::span<const Moment> moments);
  void AddFinding(uint32_t pid, Device device, bool is_shared, const Definitions& definitions,
                  std::vector<Finding>& findings) const;
  std::optional<Growth> GrowthOf(const Pile& pile) const;

  std::vector<Moment> floors_;
  std::vector<Nanos> earlier_censuses_;  // For each floor, the time of the census before it.
  const StepList& steps_;
  bool goes_by_steps_ = false;
  Nanos idle_at_end_ = 0;  // Set if that is a large part of the recording.
  std::map<std::pair<bool, ContextId>, Pile> piles_;  // By whether they are shared, and by site.
};

}  // namespace torchtrace
