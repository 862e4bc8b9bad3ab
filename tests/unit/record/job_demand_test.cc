#include "record/job_demand.h"

#include "support.h"

namespace torchtrace {
namespace {

Nanos RestFor(JobDemand demand) { return demand.RestPerReading(0.05); }

TEST(JobDemand, AJobThatLeavesAProcessorFreeFeelsNoReading) {
  EXPECT_EQ(RestFor({.processors = 2, .load = 1}), 0);
  EXPECT_EQ(RestFor({.processors = 64, .load = 60}), 0);
  EXPECT_EQ(RestFor({.processors = 64, .load = 50, .pool_load = 8}), 0);
}

TEST(JobDemand, IndependentProcessesShareTheLossAndAPoolBearsItAll) {
  EXPECT_EQ(RestFor({.processors = 4, .load = 4}), 20);
  EXPECT_EQ(RestFor({.processors = 2, .load = 1.3, .pool_load = 1.3}), 80);
  EXPECT_EQ(RestFor({.processors = 64, .load = 45, .pool_load = 45}), 80);
  EXPECT_EQ(RestPerFeltReading(0), 400);
}

}  // namespace
}  // namespace torchtrace
