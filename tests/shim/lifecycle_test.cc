// The built shim over the stand-in for CUDA and CUPTI, which aborts where the real ones would hang
// or crash.
#include <cupti.h>
#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <vector>

#include "tests/shim/loaded_shim.h"

namespace torchtrace::shim {
namespace {

using wire::State;

struct CuptiState {
  uint64_t calls;
  uint32_t subscribed;
  uint32_t callbacks;
  uint32_t kinds;
  uint32_t finalized;

  bool IsUnused() const { return subscribed == 0 && callbacks == 0 && kinds == 0; }
};

void LetRoundsPass() { std::this_thread::sleep_for(std::chrono::milliseconds(150)); }

// The blocked signals of each of the shim's threads.
std::vector<uint64_t> ShimThreads() {
  std::vector<uint64_t> masks;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(task.path() / "status");
    std::string line;
    if (!std::getline(status, line) || line != "Name:\ttorchtrace-shim") continue;
    while (std::getline(status, line)) {
      if (line.starts_with("SigBlk:")) masks.push_back(std::stoull(line.substr(7), nullptr, 16));
    }
  }
  return masks;
}

class LifecycleTest : public LoadedShimTest {
 protected:
  template <typename Result = void, typename... Arguments>
  Result Call(const char* function, Arguments... arguments) {
    return reinterpret_cast<Result (*)(Arguments...)>(dlsym(stand_in_, function))(arguments...);
  }

  CuptiState Cupti() {
    CuptiState state = {};
    Call("stand_in_cupti_state", &state);
    return state;
  }
  void Launch(const char* name) { ASSERT_EQ(Call<int>("stand_in_launch", name, CUstream{}), 0); }
  void SetKernelMs(uint64_t duration) {
    Call("stand_in_set_kernel_duration", duration * 1'000'000);
  }

  void StartCollecting() {
    tracer_.Attach();
    ASSERT_EQ(StartThread(), 1);
    ASSERT_TRUE(tracer_.WaitFor(State::kCollecting));
  }
  Received StopCollecting() {
    tracer_.AskToStop();
    EXPECT_TRUE(tracer_.WaitFor(State::kStopped));
    tracer_.Detach();
    return tracer_.received();
  }
  bool BecomesUnused() {
    return Eventually([&] { return Cupti().IsUnused(); });
  }

  // Runs `body` in a forked child, which then exits as a program does. Returns its wait status.
  template <typename Body>
  static int InChild(Body body) {
    fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
      alarm(20);
      body();
      exit(HasFailure());
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

  void* stand_in_ = Load(STAND_IN_CUPTI);
};

TEST_F(LifecycleTest, IdlesInOneDeafThreadWithNoCallOfCuptis) {
  EXPECT_EQ(InitializeInjection(), 1);
  EXPECT_EQ(StartThread(), 1);
  EXPECT_EQ(InitializeInjection(), 1);
  Launch("unseen");
  LetRoundsPass();
  EXPECT_EQ(Cupti().calls, 0u);
  ASSERT_TRUE(Eventually([] { return !ShimThreads().empty(); }));
  ASSERT_EQ(ShimThreads().size(), 1u);
  for (const int signal : {SIGINT, SIGTERM, SIGCHLD, SIGALRM, SIGUSR1, SIGRTMAX}) {
    EXPECT_EQ(ShimThreads()[0] >> (signal - 1) & 1, 1u) << signal;
  }
}

TEST_F(LifecycleTest, SeesTheLaunchThatMadeTheDriverLoadIt) {
  setenv("CUDA_INJECTION64_PATH", SHIM, 1);
  tracer_.Attach();
  Launch("first");
  const Received received = StopCollecting();
  ASSERT_EQ(received.calls.size(), 1u);
  ASSERT_EQ(received.work.size(), 1u);
  EXPECT_EQ(received.work[0].kernel, "first");
  EXPECT_EQ(received.work[0].correlation, received.calls[0].correlation);
}

TEST_F(LifecycleTest, DeliversEachWindowsWorkAndLeavesCuptiFreeBetween) {
  for (int window = 0; window < 5; ++window) {
    Launch("between");
    tracer_.Clear();
    StartCollecting();
    Launch("within");
    EXPECT_TRUE(Eventually([&] { return !tracer_.received().work.empty(); }));
    const Received received = StopCollecting();
    ASSERT_EQ(received.work.size(), 1u);
    EXPECT_EQ(received.work[0].kernel, "within");
    ASSERT_TRUE(BecomesUnused());
  }
  const CuptiState state = Cupti();
  LetRoundsPass();
  EXPECT_EQ(Cupti().calls, state.calls);
  EXPECT_EQ(state.finalized, 0u);
}

TEST_F(LifecycleTest, WaitsForQueuedWorkButNotForEver) {
  StartCollecting();
  SetKernelMs(100);
  Launch("short");
  SetKernelMs(60'000);
  Launch("endless");
  const Received received = StopCollecting();
  ASSERT_EQ(received.work.size(), 2u);
  for (const NamedWork& work : received.work) {
    EXPECT_EQ(work.end - work.start, work.kernel == "short" ? 100'000'000u : 0u) << work.kernel;
  }
  EXPECT_TRUE(BecomesUnused());
}

TEST_F(LifecycleTest, StopsWhenTheTracerDies) {
  StartCollecting();
  SetKernelMs(60'000);
  Launch("endless");
  tracer_.Detach();
  EXPECT_TRUE(BecomesUnused());
}

TEST_F(LifecycleTest, LosesNothingOfAFloodFromSeveralThreads) {
  StartCollecting();
  Call("stand_in_flood", uint64_t{50'000}, uint64_t{200'000}, 3u);
  const Received received = StopCollecting();
  std::set<uint64_t> launched;
  std::set<uint64_t> timed;
  for (const MarkedCall& call : received.calls) launched.insert(call.correlation);
  for (const NamedWork& work : received.work) timed.insert(work.end != 0 ? work.correlation : 0);
  EXPECT_EQ(launched.size(), 50'000u);
  EXPECT_TRUE(launched == timed);
  EXPECT_EQ(received.dropped, 0u);
}

TEST_F(LifecycleTest, StartsAndStopsUnderABusyJob) {
  const std::jthread job([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) Call("stand_in_flood", uint64_t{500}, uint64_t{50'000}, 2u);
  });
  for (int window = 0; window < 10; ++window) {
    tracer_.Clear();
    StartCollecting();
    EXPECT_TRUE(Eventually([&] { return !tracer_.received().work.empty(); }));
    StopCollecting();
    ASSERT_TRUE(BecomesUnused());
  }
}

TEST_F(LifecycleTest, CountsDropsOnce) {
  StartCollecting();
  Call("stand_in_drop_records", uint64_t{3});
  for (int i = 0; i < 5; ++i) Launch("kernel");
  LetRoundsPass();
  const Received received = StopCollecting();
  EXPECT_EQ(received.dropped, 3u);
  EXPECT_EQ(received.work.size(), 2u);
}

// Launches with no records look like another client's collection, until a buffer is requested.
TEST_F(LifecycleTest, StopsAfterLaunchesThatLeftNoRecords) {
  StartCollecting();
  Call("stand_in_drop_records", uint64_t{1});
  Launch("dropped");
  EXPECT_EQ(StopCollecting().dropped, 1u);
  Launch("later");
  EXPECT_TRUE(BecomesUnused());
}

TEST_F(LifecycleTest, WaitsForAnotherSubscriberToLeave) {
  ASSERT_EQ(Call<int>("stand_in_other_client", true), CUPTI_SUCCESS);
  tracer_.Attach();
  StartThread();
  ASSERT_TRUE(tracer_.WaitFor(State::kOtherClient));
  EXPECT_EQ(tracer_.received().statuses[0].error, 39u);
  EXPECT_EQ(Cupti().kinds + Cupti().callbacks, 0u);
  ASSERT_EQ(Call<int>("stand_in_other_client", false), CUPTI_SUCCESS);
  EXPECT_TRUE(tracer_.WaitFor(State::kCollecting));
}

TEST_F(LifecycleTest, LeavesCollectionToAClientThatReplacedItsBuffers) {
  const CUpti_BuffersCallbackRequestFunc request = [](uint8_t** buffer, size_t* bytes,
                                                      size_t* max) {
    *bytes = 4096;
    *buffer = static_cast<uint8_t*>(malloc(*bytes));
    *max = 0;
  };
  const CUpti_BuffersCallbackCompleteFunc complete = [](CUcontext, uint32_t, uint8_t* buffer,
                                                        size_t, size_t) { free(buffer); };
  tracer_.AskToFinalize();
  StartCollecting();
  SetKernelMs(100);
  Launch("in the shim's buffer");
  ASSERT_EQ(Call<int>("cuptiActivityRegisterCallbacks", request, complete), CUPTI_SUCCESS);
  const uint32_t kinds = Cupti().kinds;
  StopCollecting();
  EXPECT_TRUE(Eventually([&] {
    Launch("the other client's");
    return Cupti().subscribed == 0;
  }));
  LetRoundsPass();
  EXPECT_EQ(Cupti().kinds, kinds);
  EXPECT_EQ(Cupti().finalized, 0u);
}

TEST_F(LifecycleTest, RefusesAnOldVersion) {
  setenv("CUDA_STAND_IN_CUPTI_VERSION", "17", 1);
  tracer_.Attach();
  InitializeInjection();
  EXPECT_TRUE(tracer_.received().IsIn(State::kCuptiTooOld));
  EXPECT_TRUE(Cupti().IsUnused());
}

TEST_F(LifecycleTest, FinalizesIfAskedAndCollectsAgain) {
  tracer_.AskToFinalize();
  StartCollecting();
  StopCollecting();
  EXPECT_TRUE(Eventually([&] {
    Launch("after");
    return Cupti().finalized == 1;
  }));
  tracer_.Clear();
  StartCollecting();
  Launch("again");
  EXPECT_EQ(StopCollecting().work.at(0).kernel, "again");
  EXPECT_TRUE(BecomesUnused());
  EXPECT_EQ(Cupti().finalized, 1u);
}

TEST_F(LifecycleTest, AForkedChildNeverCallsItsParentsCupti) {
  StartCollecting();
  Launch("parent's");
  EXPECT_EQ(InChild([] {}), 0);
  const auto ask_again = [&] {
    const uint64_t calls = Cupti().calls;
    EXPECT_EQ(InitializeInjection(), 1);
    EXPECT_TRUE(tracer_.WaitFor(State::kCuptiFailed));
    StopCollecting();
    EXPECT_EQ(Cupti().calls, calls);
  };
  EXPECT_EQ(InChild(ask_again), 0);
  EXPECT_EQ(StopCollecting().work.size(), 1u);
}

TEST_F(LifecycleTest, AChildOfAnIdleParentCollects) {
  StartThread();
  const auto collect = [&] {
    StartCollecting();
    Launch("child's");
    EXPECT_EQ(StopCollecting().work.size(), 1u);
  };
  EXPECT_EQ(InChild(collect), 0);
}

TEST_F(LifecycleTest, DeliversWhatIsLeftAtExit) {
  static const FakeTracer* tracer = &tracer_;
  const auto launch_and_exit = [&] {
    // Added first, so it runs after the shim's handlers.
    atexit([] {
      const Received received = tracer->received();
      const bool delivered = received.work.size() == 1 && received.work[0].end != 0;
      _exit(delivered && received.IsIn(State::kStopped) ? 42 : 1);
    });
    StartCollecting();
    SetKernelMs(50);
    Launch("last");
  };
  EXPECT_EQ(InChild(launch_and_exit), W_EXITCODE(42, 0));
}

TEST_F(LifecycleTest, ExitsThoughCuptiHangs) {
  const CUpti_BuffersCallbackRequestFunc request = [](uint8_t** buffer, size_t* bytes,
                                                      size_t* max) {
    alignas(8) static uint8_t memory[4096];
    *buffer = memory;
    *bytes = sizeof(memory);
    *max = 0;
  };
  const CUpti_BuffersCallbackCompleteFunc hang = [](auto...) { pause(); };
  const auto hang_the_flush = [&] {
    StartCollecting();
    Call<int>("cuptiActivityRegisterCallbacks", request, hang);
    Launch("kernel");
  };
  EXPECT_EQ(InChild(hang_the_flush), 0);
}

}  // namespace
}  // namespace torchtrace::shim
