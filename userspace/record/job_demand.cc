#include "record/job_demand.h"

#include <algorithm>

namespace torchtrace {

bool JobDemand::FillsMachineWithPool() const {
  // A pool is idle between its regions.
  constexpr double kLoadOfAFullPool = 0.6;
  return has_pool && load > kLoadOfAFullPool * processors;
}

Nanos JobDemand::RestPerReading(double budget) const {
  constexpr double kShareOfBudget = 0.25;
  constexpr double kSmallestBudget = 0.01;
  const double rest = 1 / (kShareOfBudget * std::max(budget, kSmallestBudget));
  if (maps_often || FillsMachineWithPool()) return static_cast<Nanos>(rest);
  return processors - load < 0.5 ? static_cast<Nanos>(rest / processors) : 0;
}

}  // namespace torchtrace
