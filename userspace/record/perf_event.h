// Opens perf events, and says what stood in the way.
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "base/file.h"
#include "base/status.h"

namespace torchtrace {

// A `tid` of 0 is the calling thread. -1 is any thread, or any processor.
absl::StatusOr<UniqueFd> OpenPerfEvent(perf_event_attr settings, pid_t tid, int processor);

}  // namespace torchtrace
