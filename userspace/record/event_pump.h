// Moves events from the ring to the translator, and keeps them in order with records that come
// from elsewhere.
#pragma once

#include <limits>

#include "base/units.h"
#include "record/event_translator.h"
#include "record/probe_programs.h"

namespace torchtrace {

class EventPump {
 public:
  EventPump(ProbePrograms& programs, EventTranslator& translator)
      : programs_(programs), translator_(translator) {}

  // Translates every event that was queued before `time`, and at most one after.
  void DrainThrough(Nanos time);

  // From now on, events after `time` make no records.
  void StopAt(Nanos time) { stop_time_ = time; }

 private:
  ProbePrograms& programs_;
  EventTranslator& translator_;
  Nanos stop_time_ = std::numeric_limits<Nanos>::max();
};

}  // namespace torchtrace
