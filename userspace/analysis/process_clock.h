// Splits one process's wall time into traced and untraced, and the traced into in and outside ops.
#pragma once

#include <cstdint>

#include "analysis/step.h"
#include "base/saturating.h"
#include "base/units.h"

namespace torchtrace {

struct TimeSplit {
  Nanos traced = 0;
  Nanos untraced = 0;     // It had libtorch, and its ops were not being seen.
  Nanos outside_ops = 0;  // The part of `traced` in which none of its threads was in an op.

  Nanos whole() const { return SaturatingAdd(traced, untraced); }
  TimeSplit& operator+=(const TimeSplit& other);
};

class ProcessClock {
 public:
  // Only time within `steps` is counted, if they are given. They must outlive the clock.
  ProcessClock(Nanos start, const StepList* steps)
      : steps_(steps), now_(start), window_start_(start) {}

  bool tracing() const { return tracing_; }
  Nanos window_start() const { return window_start_; }
  const TimeSplit& split() const { return split_; }

  // No thread is in an op afterwards, as far as is known.
  void SetTracing(Nanos time, bool tracing);

  void ThreadEnteredOps(Nanos time);
  void ThreadLeftOps(Nanos time);
  // An orphan exit showed that a thread had been in an op ever since the window began.
  void ThreadWasInOpsUntil(Nanos time);

 private:
  void Advance(Nanos time);

  const StepList* steps_;
  TimeSplit split_;
  Nanos now_;
  Nanos window_start_;
  Nanos outside_before_window_ = 0;
  uint32_t threads_in_ops_ = 0;
  bool tracing_ = false;
};

}  // namespace torchtrace
