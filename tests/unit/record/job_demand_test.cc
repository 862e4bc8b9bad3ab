#include "record/job_demand.h"

#include "support.h"

namespace torchtrace {
namespace {

Nanos RestFor(JobDemand demand, double budget = 0.05) { return demand.RestPerReading(budget); }

TEST(JobDemand, AJobThatLeavesAProcessorFreeFeelsNoReading) {
  EXPECT_EQ(RestFor({.processors = 2, .load = 1}), 0);
  EXPECT_EQ(RestFor({.processors = 64, .load = 60}), 0);
  EXPECT_EQ(RestFor({.processors = 64, .load = 8, .has_pool = true}), 0);
}

TEST(JobDemand, IndependentProcessesShareTheLossAndAPoolBearsItAll) {
  EXPECT_EQ(RestFor({.processors = 4, .load = 4}), 20);
  EXPECT_EQ(RestFor({.processors = 2, .load = 1.3, .has_pool = true}), 80);
  EXPECT_EQ(RestFor({.processors = 64, .load = 45, .has_pool = true}), 80);
  EXPECT_EQ(RestFor({.processors = 64, .load = 1, .maps_often = true}, 0), 400);
}

}  // namespace
}  // namespace torchtrace
