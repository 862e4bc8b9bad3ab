// Which processes are ranks, and the number of each.
#pragma once

#include <vector>

#include "analysis/rank_report.h"

namespace torchtrace {

// Gives a report with its rows, their numbers and the world size, and warns of ranks that come
// twice. `profiles` are in order of capture.
RankReport NumberRanks(std::vector<RankProfile> profiles);

}  // namespace torchtrace
