// The rank that the others wait for, and what it does meanwhile.
#pragma once

#include <optional>

#include "analysis/finding.h"
#include "analysis/rank_report.h"

namespace torchtrace {

inline constexpr std::string_view kStragglerKind = "straggler";

std::optional<Finding> FindStraggler(const RankReport& ranks);

}  // namespace torchtrace
