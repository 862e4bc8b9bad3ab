// The real library names the functions. It cannot subscribe without a GPU, so the test calls back.
#include "cupti_shim/api_calls.h"

#include <gmock/gmock.h>

#include <future>
#include <set>
#include <utility>

#include "tests/shim/real_cupti.h"

namespace torchtrace::shim {
namespace {

struct Function {
  CUpti_CallbackDomain domain;
  CUpti_CallbackId id;
  const char* name;
};
#define RUNTIME(name, version) \
  Function { CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_##name##_##version, #name }
#define DRIVER(name) \
  Function { CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, #name }

constexpr Function kRuntimeLaunch = RUNTIME(cudaLaunchKernel, v7000);
constexpr Function kDriverLaunch = DRIVER(cuLaunchKernel);
constexpr Function kBeginCapture = RUNTIME(cudaStreamBeginCapture, v10000);
constexpr Function kEndCapture = RUNTIME(cudaStreamEndCapture, v10000);

struct Subscription {
  CUpti_CallbackFunc callback = nullptr;
  void* argument = nullptr;
  std::set<std::pair<CUpti_CallbackDomain, CUpti_CallbackId>> enabled;
  int finalizations = 0;

  bool Has(const Function& function) const {
    return enabled.contains({function.domain, function.id});
  }
} subscription;

class ApiCallsTest : public RealCuptiTest {
 protected:
  void SetUp() override {
    ASSERT_NO_FATAL_FAILURE(RealCuptiTest::SetUp());
    cupti_.subscribe = [](CUpti_SubscriberHandle*, CUpti_CallbackFunc callback, void* argument) {
      subscription = {callback, argument};
      return CUPTI_SUCCESS;
    };
    cupti_.enable_callback = [](uint32_t enable, CUpti_SubscriberHandle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
      subscription.enabled.erase({domain, id});
      if (enable != 0) subscription.enabled.emplace(domain, id);
      return CUPTI_SUCCESS;
    };
    cupti_.finalize = [] {
      ++subscription.finalizations;
      return CUPTI_SUCCESS;
    };
    ASSERT_EQ(calls_.Subscribe(), CUPTI_SUCCESS);
    ASSERT_EQ(calls_.Enable(), CUPTI_SUCCESS);
  }

  static void CallBack(CUpti_ApiCallbackSite site, const Function& function, uint32_t correlation,
                       int result = 0) {
    const CUpti_CallbackData data = {.callbackSite = site,
                                     .functionName = function.name,
                                     .functionReturnValue = &result,
                                     .correlationId = correlation};
    subscription.callback(subscription.argument, function.domain, function.id, &data);
  }
  static void Call(const Function& function, uint32_t correlation, int result = 0) {
    CallBack(CUPTI_API_ENTER, function, correlation);
    CallBack(CUPTI_API_EXIT, function, correlation, result);
  }
  static void CallOverDriver(const Function& outer, const Function& inner, uint32_t correlation) {
    CallBack(CUPTI_API_ENTER, outer, correlation);
    Call(inner, correlation);
    CallBack(CUPTI_API_EXIT, outer, correlation);
  }

  ApiCalls calls_{cupti_};
};

TEST_F(ApiCallsTest, EnablesOnlyTheCallsThatMatter) {
  for (const Function& function :
       {kRuntimeLaunch, kDriverLaunch, kBeginCapture, kEndCapture, DRIVER(cuLaunchKernelEx),
        DRIVER(cuGraphLaunch), DRIVER(cuMemcpyDtoHAsync_v2_ptsz), RUNTIME(cudaMalloc, v3020),
        RUNTIME(cudaGraphLaunch, v10000), RUNTIME(cudaStreamSynchronize, v3020)}) {
    EXPECT_TRUE(subscription.Has(function)) << function.name;
  }
#if CUPTI_API_VERSION >= 130000
  EXPECT_TRUE(subscription.Has(RUNTIME(__cudaLaunchKernel, v13000)));
#endif
  for (const Function& function : {RUNTIME(cudaGetDevice, v3020), RUNTIME(cudaEventQuery, v3020),
                                   RUNTIME(cudaStreamIsCapturing, v10000), DRIVER(cuInit)}) {
    EXPECT_FALSE(subscription.Has(function)) << function.name;
  }
  calls_.Disable();
  EXPECT_TRUE(subscription.enabled.empty());
}

TEST_F(ApiCallsTest, MarksOnlyTheOutermostCall) {
  CallBack(CUPTI_API_ENTER, kRuntimeLaunch, 1);
  Call(kDriverLaunch, 1);
  EXPECT_EQ(tracer_.received().call_ends, 0u);
  CallBack(CUPTI_API_EXIT, kRuntimeLaunch, 1);
  Call(kDriverLaunch, 2);
  EXPECT_THAT(tracer_.received().calls,
              testing::ElementsAre(MarkedCall{"cudaLaunchKernel", 1, 0, true},
                                   MarkedCall{"cuLaunchKernel", 2, 0, true}));
}

TEST_F(ApiCallsTest, SurvivesAnUnseenEntryAndAnUnseenExit) {
  CallBack(CUPTI_API_EXIT, kRuntimeLaunch, 1);
  CallBack(CUPTI_API_ENTER, kRuntimeLaunch, 2);
  Call(kDriverLaunch, 3);
  EXPECT_THAT(tracer_.received().calls,
              testing::ElementsAre(MarkedCall{"cudaLaunchKernel", 2, 0, false},
                                   MarkedCall{"cuLaunchKernel", 3, 0, true}));
  EXPECT_EQ(tracer_.received().call_ends, 1u);
}

TEST_F(ApiCallsTest, FlagsEveryThreadsCallsDuringACapture) {
  Call(kEndCapture, 1);  // Its beginning was not seen.
  Call(kBeginCapture, 2, cudaErrorIllegalState);
  Call(kRuntimeLaunch, 3);
  CallOverDriver(kBeginCapture, DRIVER(cuStreamBeginCapture_v2), 4);
  std::thread([] { Call(kRuntimeLaunch, 5); }).join();
  Call(kEndCapture, 6, cudaErrorStreamCaptureInvalidated);
  Call(kRuntimeLaunch, 7);
  EXPECT_THAT(
      tracer_.received().calls,
      testing::ElementsAre(MarkedCall{"cudaLaunchKernel", 3, 0, true},
                           MarkedCall{"cudaLaunchKernel", 5, wire::kDuringGraphCapture, true},
                           MarkedCall{"cudaLaunchKernel", 7, 0, true}));
}

TEST_F(ApiCallsTest, FinalizesOnceAtTheExitOfAnOutermostCall) {
  CallBack(CUPTI_API_ENTER, kRuntimeLaunch, 1);
  auto finalized =
      std::async(std::launch::async, [&] { return calls_.FinalizeAfterNextCall(10'000); });
  finalized.wait_for(std::chrono::milliseconds(50));
  Call(kDriverLaunch, 1);
  EXPECT_EQ(subscription.finalizations, 0);
  uint32_t correlation = 1;
  EXPECT_TRUE(Eventually([&] {
    Call(kRuntimeLaunch, ++correlation);
    return subscription.finalizations > 0;
  }));
  EXPECT_TRUE(finalized.get());
  Call(kRuntimeLaunch, ++correlation);
  EXPECT_EQ(subscription.finalizations, 1);
}

TEST_F(ApiCallsTest, GivesUpFinalizingIfNoCallComes) {
  EXPECT_FALSE(calls_.FinalizeAfterNextCall(10));
  Call(kRuntimeLaunch, 1);
  EXPECT_EQ(subscription.finalizations, 0);
}

}  // namespace
}  // namespace torchtrace::shim
