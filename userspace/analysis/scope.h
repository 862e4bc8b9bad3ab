// The part of a capture that an analysis looks at.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "analysis/step_finder.h"
#include "base/status.h"

namespace torchtrace {

// Step numbers from `first` up to, and not including, `limit`.
struct StepRange {
  uint64_t first = 0;
  uint64_t limit = std::numeric_limits<uint64_t>::max();

  bool operator==(const StepRange&) const = default;
};

// "A:B", "A:", ":B", or "A" for that step alone.
absl::StatusOr<StepRange> ParseStepRange(std::string_view text);
// "skip_first=5,wait=1,warmup=1,active=3,repeat=2", of which only active is needed.
absl::StatusOr<Schedule> ParseSchedule(std::string_view text);

// The steps after which a schedule is done. Nothing if it has no end.
std::optional<uint64_t> LengthOf(const Schedule& schedule);

// What to add to each rank's step numbers, so that a step has one number on all of them.
using StepShifts = std::map<ProcessId, uint64_t>;

FoundSteps ShiftSteps(FoundSteps found, const StepShifts& shifts);

// Leaves the steps that are active under the schedule if there is one, and in `range` once they are
// shifted. An error if none is left.
absl::StatusOr<FoundSteps> SelectSteps(FoundSteps found, const Schedule& schedule, StepRange range,
                                       const StepShifts& shifts = {});

// A process with no steps of its own, such as a DataLoader worker, goes by the lead's.
const StepList& StepsOf(const FoundSteps& found, ProcessId process);

struct Scope {
  std::string label;                // Only calls of that name and those under them, if not empty.
  std::optional<FoundSteps> steps;  // Only calls within these, if given.

  const StepList* StepsOf(ProcessId process) const {
    return steps ? &torchtrace::StepsOf(*steps, process) : nullptr;
  }
};

}  // namespace torchtrace
