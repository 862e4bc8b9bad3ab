// Picks which of a libtorch's ops get probes in a window, by whether they have ever run.
#pragma once

#include <string>
#include <vector>
#include "record/plan_cache.h"
#include "target/memory.h"

namespace torchtrace {

class OpPicker {
 public:
  explicit OpPicker(LoadedFile file);

  // A new window has no probes.
  void Reset();
  // Notes the ops that have run since the last look. Returns whether there are any.
  bool Look(const ProcessMemory& memory);

  // Among those with no probes.
  size_t count_in_use() const { return waiting_in_use_; }
  size_t count_left() const { return left_; }
  // Each takes the ops for probed from now on.
  Sites TakeInUse() { return Take(Waiting(true, SIZE_MAX)); }
  Sites TakeAny(size_t most) { return Take(Waiting(false, most)); }

  const ProbePlan& plan() const { return *file_.plan; }

 private:
  std::vector<size_t> Waiting(bool only_in_use, size_t most) const;
  Sites Take(const std::vector<size_t>& ops);

  LoadedFile file_;
  uint64_t first_guard_ = UINT64_MAX;
  uint64_t last_guard_ = 0;
  std::string guards_;
  std::vector<bool> is_in_use_;
  std::vector<bool> is_probed_;
  size_t left_ = 0;
  size_t waiting_in_use_ = 0;
};

}  // namespace torchtrace
