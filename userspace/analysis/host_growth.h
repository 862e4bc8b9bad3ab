// Says why a process's memory grows, from the parts that were measured and the stacks that brought
// their pages in. docs/host-memory.md gives the rules in words.
#pragma once

#include <vector>

#include "analysis/finding.h"
#include "analysis/host_history.h"

namespace torchtrace {

// `of_tensors` are the same process's findings about tensors. The result has them too.
std::vector<Finding> FindHostGrowth(const ProcessHistory& history, const Definitions& definitions,
                                    std::vector<Finding> of_tensors);

}  // namespace torchtrace
