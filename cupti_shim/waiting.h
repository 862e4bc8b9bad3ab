// The shim waits only by polling with a limit, so no state of the job can make it wait for ever.
#pragma once

#include <poll.h>

namespace torchtrace::shim {

inline void SleepMs(int milliseconds) { poll(nullptr, 0, milliseconds); }

// Whether `done` returned true within about `limit_ms`.
template <typename Condition>
bool WaitUntil(int limit_ms, Condition done) {
  constexpr int kStepMs = 5;
  for (int waited_ms = 0; !done(); waited_ms += kStepMs) {
    if (waited_ms >= limit_ms) return false;
    SleepMs(kStepMs);
  }
  return true;
}

}  // namespace torchtrace::shim
