// Lines up two ranks with no trust in their clocks. A collective ends on all ranks at once, so the
// times between their collectives vary in the same way, and only one pairing makes them agree.
#pragma once

#include <cstdint>
#include <optional>

#include "analysis/rank_profile.h"

namespace torchtrace {

struct ClockMatch {
  Nanos offset = 0;  // To add to a time of the other's, for the reference's time then.
  // Else it is by the ends of steps, which follow a collective by a time that is not known.
  bool is_by_collectives = true;
};

// Nothing unless one pairing is clearly the best.
std::optional<ClockMatch> MatchClocks(const RankProfile& reference, const RankProfile& other);

// What to add to the number of a step of the other's, for that of the reference's same step.
std::optional<int64_t> MatchSteps(const RankProfile& reference, const RankProfile& other,
                                  Nanos offset);

}  // namespace torchtrace
