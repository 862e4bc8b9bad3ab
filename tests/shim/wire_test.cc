#include "cupti_shim/wire.h"

#include <gtest/gtest.h>

#include <initializer_list>

namespace torchtrace::wire {
namespace {

void ExpectKind(CallKind kind, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) EXPECT_EQ(KindOfCall(name), kind) << name;
}

TEST(KindOfCallTest, KnowsTheRuntimesAndTheDriversNames) {
  ExpectKind(CallKind::kLaunch,
             {"cudaLaunchKernel", "cudaLaunchKernelExC_ptsz_v11060", "__cudaLaunchKernel_v13000",
              "cuLaunchKernelEx", "cuLaunchCooperativeKernel_ptsz", "cudaGraphLaunch_v10000"});
  ExpectKind(CallKind::kTransfer,
             {"cudaMemcpyAsync_v3020", "cudaMemcpyPeerAsync", "cuMemsetD8_v2"});
  ExpectKind(CallKind::kWait,
             {"cudaDeviceSynchronize", "cudaEventSynchronize_v3020", "cuCtxSynchronize_v2"});
  ExpectKind(CallKind::kAllocation, {"cudaMalloc_v3020", "cudaHostAlloc", "cuMemFree_v2"});
}

TEST(KindOfCallTest, IgnoresTheRest) {
  ExpectKind(CallKind::kNone, {"", "__", "cu", "cuda", "INVALID", "Memcpy", "cudaGetDevice",
                               "cudaLaunchHostFunc", "cudaGraphAddMemcpyNode", "cudaEventQuery"});
}

}  // namespace
}  // namespace torchtrace::wire
