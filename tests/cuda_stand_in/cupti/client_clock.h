#pragma once

#include <cupti_activity.h>

namespace cuda_stand_in {

// Converts CLOCK_REALTIME to the clock of a client's timestamp callback, if there is one.
class ClientClock {
 public:
  ClientClock() = default;
  explicit ClientClock(CUpti_TimestampCallbackFunc read);

  // Measures the clock's rate over all the time since its construction.
  void Calibrate();
  uint64_t Convert(uint64_t realtime) const;

 private:
  struct Reading {
    uint64_t realtime;
    uint64_t client;
  };
  Reading ReadBoth() const;

  CUpti_TimestampCallbackFunc read_ = nullptr;
  Reading origin_{};
  double ticks_per_nanosecond_ = 1;
};

}  // namespace cuda_stand_in
