// What --fail-above holds a job to.
#pragma once

#include <vector>

#include "analysis/capture_diff.h"

namespace torchtrace {

struct GateResult {
  double limit = 0;  // A share.
  // Rose by more than the limit, and by more than noise.
  std::vector<TotalChange> failed;
  // Could have risen by more than the limit with no failure: unknown, or too noisy.
  std::vector<TotalChange> unsure;
};

// An error if the captures cannot show a regression, since passing would be a lie.
absl::StatusOr<GateResult> CheckForRegression(const CaptureDiff& diff, double limit);

}  // namespace torchtrace
