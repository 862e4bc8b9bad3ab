// The processors that a process may use, and how much it uses them.
#pragma once

#include <sys/types.h>

#include "base/units.h"
#include "capture/records.h"

namespace torchtrace {

// Leaves `process` and `pool_location` unset.
CpuAllowance ReadCpuAllowance(pid_t pid);

// Of the machine, at this moment.
unsigned IdleProcessors();

// Of all its threads so far. 0 if it is gone.
Nanos CpuTimeOf(pid_t pid);

}  // namespace torchtrace
