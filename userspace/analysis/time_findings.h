// Finds why a job's working threads lose time, and the line that is to blame.
#pragma once

#include "analysis/finding.h"
#include "analysis/thread_times.h"

namespace torchtrace {

// At most one of each kind, for the process that it costs most. docs/time.md gives the rules.
std::vector<Finding> FindLostTime(const ThreadTimes& times, const Definitions& definitions);

}  // namespace torchtrace
