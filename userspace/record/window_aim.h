// Picks the moment within a long step at which a window opens. Just before a beat, it holds a whole
// step for the price of one. If even that is too dear, windows are spread over the step.
#pragma once

#include "base/units.h"

namespace torchtrace {

// How the latest beats have come.
struct Rhythm {
  Nanos last_beat = 0;
  Nanos step = 0;  // The shortest of late, since it is better to be early. 0 if there was none.
  uint64_t beats = 0;
};

class WindowAim {
 public:
  // Ask it every few milliseconds, from when the budget allows a window.
  bool IsDue(Nanos now, Rhythm rhythm);
  // Its probes have been going in since `began`.
  void OnOpened(Nanos began, Nanos now, Rhythm rhythm);
  void OnClosed(Nanos time, Rhythm rhythm);

 private:
  Nanos phase_ = 0;  // The time after a beat to aim at.
  Nanos attaching_ = 0;
  Nanos opened_at_ = 0;
  uint64_t beats_at_opening_ = 0;
  bool was_aimed_ = false;
  uint64_t misses_ = 0;  // Aimed windows in a row that held no whole step.
  Nanos asked_at_ = 0;
  Nanos waited_ = 0;  // While nothing else kept the window shut.
};

}  // namespace torchtrace
