// Finds why a job's working threads lose time, and the line that is to blame.
#pragma once

#include <optional>

#include "analysis/finding.h"
#include "analysis/thread_times.h"

namespace torchtrace {

// At most one of each kind, for the process that it costs most. docs/time.md gives the rules.
// With `only`, the other processes are looked at only as its causes.
std::vector<Finding> FindLostTime(const ThreadTimes& times, const Definitions& definitions,
                                  std::optional<ProcessId> only = std::nullopt);

}  // namespace torchtrace
