// Keeps down what the stacks of page faults and small mappings cost a job that makes very many.
#pragma once

#include <algorithm>
#include <utility>

#include "record/governor.h"

namespace torchtrace {

class SiteThinning {
 public:
  // How many to skip for each that gets a stack. `reading` is the Meter's `stack_reading`.
  uint32_t SitesToSkip(Nanos now, Nanos reading, double budget) {
    constexpr double kShareOfBudget = 0.15;
    constexpr double kLeastShare = 0.002;
    constexpr double kMostToSkip = 63;
    wanted_.Add(now, reading - std::exchange(reading_, reading));
    const double allowed = std::max(kShareOfBudget * budget, kLeastShare) * kSpan;
    return static_cast<uint32_t>(
        std::min(static_cast<double>(wanted_.Sum(now)) / allowed, kMostToSkip));
  }

 private:
  static constexpr Nanos kSpan = kSecond / 2;

  RecentCosts wanted_{kSpan};
  Nanos reading_ = 0;
};

}  // namespace torchtrace
