// Says why a process's memory grows, from the parts that were measured and the stacks that brought
// their pages in. docs/host-memory.md gives the rules in words.
#pragma once

#include <vector>

#include "analysis/finding.h"
#include "analysis/host_history.h"

namespace torchtrace {

// What the same process's tensors have shown.
struct TensorEvidence {
  std::vector<Finding> findings;
  bool is_exact = false;         // Otherwise those may have missed growth.
  std::string keeping_location;  // The line with the most bytes that have lived long.
  // The largest that was seen being made and was alive at the end.
  uint64_t largest_bytes = 0;
  std::string largest_location;
};

// The result has the tensors' findings too.
std::vector<Finding> FindHostGrowth(const ProcessHistory& history, const Definitions& definitions,
                                    TensorEvidence tensors);

}  // namespace torchtrace
