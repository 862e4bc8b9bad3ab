// Finds the lines whose waits for the GPU cost the job time.
#pragma once

#include <vector>

#include "analysis/finding.h"
#include "analysis/report.h"

namespace torchtrace {

// One for each process at most. docs/gpu.md gives the rule in words.
std::vector<Finding> FindCostlySyncs(const Report& report);

}  // namespace torchtrace
