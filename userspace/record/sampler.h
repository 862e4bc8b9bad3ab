// The sampler's timers, and its rate, which falls as the job's threads grow in number.
#pragma once

#include <array>
#include <optional>
#include "record/probe.h"
#include "record/probe_programs.h"

namespace torchtrace {

class Sampler {
 public:
  Sampler(const ProbePrograms& programs, std::optional<double> budget)
      : programs_(programs), timer_period_(TimerPeriodFor(budget)) {}

  static Nanos TimerPeriodFor(std::optional<double> budget);

  absl::Status Start();
  // Does nothing until a quarter of a second has passed.
  void Adjust(Nanos now, bool is_felt);

 private:
  struct Rate {
    Nanos period = 0;
    uint64_t samples = 0;  // So far, at the last adjustment.
  };

  const ProbePrograms& programs_;
  Nanos timer_period_;
  Links timers_;
  std::array<Rate, kThreadClasses> rates_;
  Nanos adjusted_ = 0;
};

}  // namespace torchtrace
