// Finds each row of one capture in another, whose lines, PIDs and thread IDs may all differ.
#pragma once

#include <vector>

#include "analysis/capture_costs.h"

namespace torchtrace {

// One of the two may be null.
struct RowPair {
  const RowCost* before = nullptr;
  const RowCost* after = nullptr;
};

// Every row of either is in exactly one pair.
std::vector<RowPair> PairRows(const CaptureCosts& before, const CaptureCosts& after);

}  // namespace torchtrace
