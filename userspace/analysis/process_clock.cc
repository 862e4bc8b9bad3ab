#include "analysis/process_clock.h"

#include "base/saturating.h"

namespace torchtrace {

TimeSplit& TimeSplit::operator+=(const TimeSplit& other) {
  traced = SaturatingAdd(traced, other.traced);
  untraced = SaturatingAdd(untraced, other.untraced);
  outside_ops = SaturatingAdd(outside_ops, other.outside_ops);
  return *this;
}

void ProcessClock::SetTracing(Nanos time, bool tracing) {
  Advance(time);
  tracing_ = tracing;
  threads_in_ops_ = 0;
  window_start_ = now_;
  outside_before_window_ = split_.outside_ops;
}

void ProcessClock::ThreadEnteredOps(Nanos time) {
  Advance(time);
  ++threads_in_ops_;
}

void ProcessClock::ThreadLeftOps(Nanos time) {
  Advance(time);
  if (threads_in_ops_ > 0) --threads_in_ops_;
}

void ProcessClock::ThreadWasInOpsUntil(Nanos time) {
  Advance(time);
  split_.outside_ops = outside_before_window_;
}

void ProcessClock::Advance(Nanos time) {
  if (time <= now_) return;
  const Nanos elapsed = steps_ != nullptr ? TimeInSteps(*steps_, now_, time) : time - now_;
  now_ = time;
  (tracing_ ? split_.traced : split_.untraced) += elapsed;
  if (tracing_ && threads_in_ops_ == 0) split_.outside_ops += elapsed;
}

}  // namespace torchtrace
