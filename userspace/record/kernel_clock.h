#pragma once

#include "base/units.h"

namespace torchtrace {

// The clock that stamps the probes' events: CLOCK_MONOTONIC with no time namespace's offset.
Nanos KernelNow();

// CLOCK_REALTIME less that clock.
Nanos RealtimeOffset();

}  // namespace torchtrace
