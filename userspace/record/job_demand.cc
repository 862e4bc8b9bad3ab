#include "record/job_demand.h"

#include <algorithm>
#include <cmath>

#include "base/saturating.h"

namespace torchtrace {

bool JobDemand::FillsMachineWithPool() const {
  // A pool is idle between its regions.
  constexpr double kLoadOfAFullPool = 0.6;
  return pool_load > kLoadOfAFullPool * processors;
}

Nanos JobDemand::RestPerReading(double budget) const {
  if (FillsMachineWithPool()) return RestPerFeltReading(budget);
  return processors - load < 0.5 ? Scaled(RestPerFeltReading(budget), 1 / processors) : 0;
}

Nanos RestPerFeltReading(double budget) {
  constexpr double kShareOfBudget = 0.25;
  constexpr double kSmallestBudget = 0.01;
  return std::lround(1 / (kShareOfBudget * std::max(budget, kSmallestBudget)));
}

}  // namespace torchtrace
