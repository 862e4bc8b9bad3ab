#include "cupti/client_clock.h"

#include <cmath>

#include "core/support.h"

namespace cuda_stand_in {

ClientClock::ClientClock(CUpti_TimestampCallbackFunc read) : read_(read), origin_(ReadBoth()) {}

// The quickest of several tries, since the thread may be preempted between the clocks.
ClientClock::Reading ClientClock::ReadBoth() const {
  Reading best{};
  uint64_t quickest = UINT64_MAX;
  for (int i = 0; i < 8; ++i) {
    const uint64_t before = Now();
    const uint64_t client = read_();
    if (const uint64_t taken = Now() - before; taken < quickest) {
      quickest = taken;
      best = {before + taken / 2, client};
    }
  }
  return best;
}

void ClientClock::Calibrate() {
  if (!read_) return;
  const Reading now = ReadBoth();
  ticks_per_nanosecond_ = static_cast<double>(now.client - origin_.client) /
                          static_cast<double>(now.realtime - origin_.realtime);
}

uint64_t ClientClock::Convert(uint64_t realtime) const {
  if (!read_) return realtime;
  const auto elapsed = static_cast<double>(static_cast<int64_t>(realtime - origin_.realtime));
  return origin_.client + std::llround(elapsed * ticks_per_nanosecond_);
}

}  // namespace cuda_stand_in
