// A job's steps, once they have been found.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/units.h"
#include "capture/records.h"

namespace torchtrace {

struct Step {
  uint64_t number = 0;  // From 0, in its process.
  Nanos begin = 0;
  Nanos end = 0;
  // False if its length says nothing: it has no boundary before it, or events were lost in it.
  bool timed = true;
  uint64_t cycle = 0;  // Of the capture's schedule.

  Nanos duration() const { return end - begin; }
  bool operator==(const Step&) const = default;
};

// In order, and not overlapping.
using StepList = std::vector<Step>;

// Null if `time` is in none. The later of two steps that meet at `time`.
const Step* StepAt(const StepList& steps, Nanos time);
// Whether no part of the span lies outside the steps.
bool IsWithinSteps(const StepList& steps, Nanos begin, Nanos end);
Nanos TimeInSteps(const StepList& steps, Nanos begin, Nanos end);

struct StepSummary {
  StepSource source = StepSource::kNone;
  std::string marker;  // The label, op or module that the steps go by.
  uint64_t count = 0;
  uint64_t uncounted = 0;  // The part of `count` that is an estimate.
  Nanos median = 0;
  Nanos p95 = 0;
  Step slowest;
};

struct ProcessSteps {
  StepSummary summary;
  StepList recent;
};

// Statistics in bounded memory: past 100,000 steps the quantiles come from an even sample.
class StepStatistics {
 public:
  void Add(const Step& step);
  uint64_t count() const { return count_; }
  StepSummary Summarize(StepSource source, std::string marker) const;

 private:
  uint64_t count_ = 0;
  uint64_t timed_count_ = 0;
  uint64_t sampling_stride_ = 1;
  std::vector<Nanos> durations_;
  Step slowest_;
};

}  // namespace torchtrace
