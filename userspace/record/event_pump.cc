#include "record/event_pump.h"

#include <chrono>
#include <thread>

#include "record/kernel_clock.h"

namespace torchtrace {

void EventPump::DrainThrough(Nanos time) {
  // A thread that is preempted inside a probe holds up the events behind its own.
  constexpr int kMaxWaits = 2000;
  constexpr std::chrono::microseconds kWait(100);
  for (int waits = 0; waits < kMaxWaits; ++waits) {
    const auto losses = static_cast<uint32_t>(programs_.lost_events());
    const Nanos started = KernelNow();
    bool passed = false;
    programs_.events().Drain([&](std::string_view event) {
      const auto header = ValueAt<EventHeader>(event, 0);
      const auto event_time = static_cast<Nanos>(header.time);
      passed = event_time > time;
      if (event_time <= stop_time_) {
        translator_.Translate(event);
      } else {
        translator_.NoteLosses(header.losses, stop_time_);
        translator_.TranslateLate(event, stop_time_);
      }
      return !passed;
    });
    if (passed) return;
    if (programs_.events().IsEmpty()) {
      // With no event after them, losses show only in the counter.
      translator_.NoteLosses(losses, std::min(started, stop_time_));
      if (static_cast<uint32_t>(programs_.lost_events()) == losses) {
        return translator_.NoteQuiet(std::min(started, stop_time_));
      }
    } else {
      std::this_thread::sleep_for(kWait);
    }
  }
}

}  // namespace torchtrace
