// Why two captures may differ although the job did not, or fail to although it did.
#pragma once

#include <string>
#include <vector>

#include "analysis/capture_diff.h"

namespace torchtrace {

std::vector<std::string> ComparabilityWarnings(const CaptureDiff& diff);

}  // namespace torchtrace
