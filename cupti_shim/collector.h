// Starts and stops collection as the tracer comes and goes, and tells it how that went.
#pragma once

#include <sys/types.h>

#include "cupti_shim/activities.h"
#include "cupti_shim/api_calls.h"
#include "cupti_shim/cupti_library.h"

namespace torchtrace::shim {

inline constexpr int kRoundMs = 25;

// Not thread-safe.
class Collector {
 public:
  // Does what the markers ask for now.
  void RunRound();
  // Delivers what is left. It changes nothing in CUPTI, which may be half torn down.
  void FinishAtExit();

  bool collecting() const;
  bool has_subscribed() const { return subscribed_process_ != 0; }
  bool has_lent_buffer() const { return activities_.has_lent_buffer(); }

 private:
  void TryToStart();
  Outcome Start();
  void Stop();
  void SendStatus(Outcome outcome, uint64_t dropped = 0) const;
  bool InheritedCupti() const;

  Cupti cupti_;
  ApiCalls calls_{cupti_};
  Activities activities_{cupti_, calls_};
  bool loaded_ = false;
  pid_t subscribed_process_ = 0;  // The one that has ever subscribed.
  Outcome outcome_ = {wire::State::kStopped};
  int rounds_until_retry_ = 0;
  bool finalize_wanted_ = false;
};

}  // namespace torchtrace::shim
