// A bounded choice of a process's moments that keeps the shape of its timeline: of each run of
// changes the highest, the lowest and the one that lasted longest.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "analysis/tensor_replay.h"

namespace torchtrace {

class MomentSample {
 public:
  // Up to `most_runs` moments are all kept.
  explicit MomentSample(size_t most_runs) : most_runs_(most_runs) {}

  void Add(Moment moment);

  // In order. The first, the last, `last_birth` and `last_refusal` are among them.
  std::vector<Moment> Moments() const;
  const std::optional<Moment>& last_birth() const { return last_birth_; }
  const std::optional<Moment>& last_refusal() const { return last_refusal_; }
  uint64_t refusals() const { return refusals_; }
  uint64_t most_reserved() const { return most_reserved_; }
  bool all_exact() const { return all_exact_; }

 private:
  struct Run {
    Moment highest;
    Moment lowest;
    Moment longest;
    Nanos longest_time = 0;

    void Merge(const Run& later);
  };

  size_t most_runs_;
  std::vector<Run> runs_;
  uint64_t run_length_ = 1;
  uint64_t count_ = 0;
  Moment first_;
  Moment last_;
  std::optional<Moment> last_birth_;
  std::optional<Moment> last_refusal_;
  uint64_t refusals_ = 0;
  uint64_t most_reserved_ = 0;
  bool all_exact_ = true;
};

}  // namespace torchtrace
