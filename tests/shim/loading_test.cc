// How the shim finds libcupti, and what it says when there is none that it can use.
#include <cupti_result.h>

#include <cstdlib>
#include <filesystem>

#include "tests/shim/loaded_shim.h"

namespace torchtrace::shim {
namespace {

class LoadingTest : public LoadedShimTest {
 protected:
  static void LoadFake(const std::string& file) { Load(FAKES "/" + file); }

  wire::Status FirstStatus() {
    tracer_.Attach();
    EXPECT_EQ(InitializeInjection(), 1);
    return tracer_.received().statuses.at(0);
  }
};

TEST_F(LoadingTest, CallsNoCuptiUntilThereIsADriver) {
  LoadFake("libcupti.so.12");
  const wire::Status status = FirstStatus();
  EXPECT_EQ(status.state, wire::State::kCuptiFailed);
  EXPECT_EQ(status.error, CUPTI_ERROR_NOT_INITIALIZED);
  EXPECT_EQ(status.cupti_version, 0u);
  LoadFake("driver12.so");
  EXPECT_TRUE(tracer_.WaitFor(wire::State::kCuptiTooOld));
}

TEST_F(LoadingTest, CallsNoCuptiThatIsNewerThanTheDriver) {
  LoadFake("driver11.so");
  LoadFake("libcupti.so.12");
  const wire::Status status = FirstStatus();
  EXPECT_EQ(status.state, wire::State::kCuptiFailed);
  EXPECT_EQ(status.error, CUPTI_ERROR_NOT_COMPATIBLE);
  EXPECT_EQ(status.cupti_version, 0u);
}

// No libcupti that the machine may have installed suits this driver.
TEST_F(LoadingTest, ReportsAMissingCuptiAtEachRoundAndThenStops) {
  LoadFake("driver11.so");
  EXPECT_EQ(FirstStatus().state, wire::State::kNoCupti);
  EXPECT_TRUE(Eventually([&] { return tracer_.received().statuses.size() >= 3; }));
  EXPECT_TRUE(tracer_.received().IsIn(wire::State::kNoCupti));
  tracer_.AskToStop();
  EXPECT_TRUE(tracer_.WaitFor(wire::State::kStopped));
}

TEST_F(LoadingTest, ReportsCupti11AndLoadsNoOtherBesideIt) {
  LoadFake("driver12.so");
  LoadFake("libcupti.so.11.7");
  const wire::Status status = FirstStatus();
  EXPECT_EQ(status.state, wire::State::kCuptiTooOld);
  EXPECT_EQ(status.cupti_version, 17u);
}

TEST_F(LoadingTest, ReportsACuptiThatLacksAFunction) {
  LoadFake("driver12.so");
  LoadFake("libcupti.so.12");
  const wire::Status status = FirstStatus();
  EXPECT_EQ(status.state, wire::State::kCuptiTooOld);
  EXPECT_EQ(status.cupti_version, 24u);
}

TEST_F(LoadingTest, FindsCuptiFromTheRuntimeInPypisLayout) {
  namespace fs = std::filesystem;
  std::string folder = testing::TempDir() + "shim-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  fs::create_directories(folder + "/cuda_runtime/lib");
  fs::create_directories(folder + "/cuda_cupti/lib");
  fs::copy(FAKES "/libcudart.so.12", folder + "/cuda_runtime/lib");
  fs::copy(FAKES "/libcupti.so.12", folder + "/cuda_cupti/lib");
  LoadFake("driver12.so");
  Load(folder + "/cuda_runtime/lib/libcudart.so.12");
  EXPECT_EQ(FirstStatus().cupti_version, 24u);
  fs::remove_all(folder);
}

}  // namespace
}  // namespace torchtrace::shim
