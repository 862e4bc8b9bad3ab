// The shim's own work for one kernel: the callbacks of a runtime launch and the driver launch under
// it, and its share of lending, walking (by the real libcupti), decoding and batching a buffer.
// It leaves out CUPTI's collection, which needs a GPU, and the uprobes, which are the tracer's.
#include <benchmark/benchmark.h>
#include <dlfcn.h>

#include <cstring>
#include <string>
#include <vector>

#include "cupti_shim/api_calls.h"
#include "cupti_shim/buffer_pool.h"
#include "cupti_shim/decoder.h"

namespace torchtrace::shim {
namespace {

using Kernel = CUpti_ActivityKernel10;
constexpr size_t kKernelsInBuffer = BufferPool::kBufferBytes / sizeof(Kernel);

CUpti_CallbackFunc subscribed_callback;

// Subscribing needs a GPU, so the benchmark calls back itself.
void SubscribeWithoutGpu(Cupti& cupti, ApiCalls& calls) {
  cupti.subscribe = [](CUpti_SubscriberHandle*, CUpti_CallbackFunc callback, void*) {
    subscribed_callback = callback;
    return CUPTI_SUCCESS;
  };
  cupti.enable_callback = [](auto...) { return CUPTI_SUCCESS; };
  calls.Subscribe();
  calls.Enable();
}

void Launch(ApiCalls& calls, uint32_t correlation) {
  CUpti_CallbackData runtime = {.functionName = "cudaLaunchKernel", .correlationId = correlation};
  CUpti_CallbackData driver = {.functionName = "cuLaunchKernel", .correlationId = correlation};
  const auto call_back = [&](CUpti_CallbackData& call, CUpti_ApiCallbackSite site) {
    call.callbackSite = site;
    if (&call == &runtime) {
      subscribed_callback(&calls, CUPTI_CB_DOMAIN_RUNTIME_API,
                          CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000, &call);
    } else {
      subscribed_callback(&calls, CUPTI_CB_DOMAIN_DRIVER_API,
                          CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, &call);
    }
  };
  call_back(runtime, CUPTI_API_ENTER);
  call_back(driver, CUPTI_API_ENTER);
  call_back(driver, CUPTI_API_EXIT);
  call_back(runtime, CUPTI_API_EXIT);
}

// PyTorch's mangled names run from a few dozen bytes to several hundred.
std::vector<std::string> MakeNames(size_t count) {
  std::vector<std::string> names(count, "_ZN2at6native29vectorized_elementwise_kernel");
  for (size_t i = 0; i < count; ++i) names[i].append(i * 37 % 600, 'E');
  return names;
}

void KernelFromLaunchToBatch(benchmark::State& state) {
  Cupti cupti;
  void* library = dlopen(REAL_CUPTI, RTLD_LAZY);
  if (library == nullptr || !BindCupti(library, cupti).ok()) {
    return state.SkipWithError("cannot use " REAL_CUPTI);
  }
  ApiCalls calls(cupti);
  SubscribeWithoutGpu(cupti, calls);

  const std::vector<std::string> names = MakeNames(state.range(0));
  std::vector<Kernel> records(kKernelsInBuffer);
  for (size_t i = 0; i < records.size(); ++i) {
    records[i] = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .start = i + 1, .end = i + 2};
    records[i].name = names[i % names.size()].c_str();
  }
  const size_t bytes = records.size() * sizeof(Kernel);

  BufferPool pool;
  uint32_t correlation = 0;
  while (state.KeepRunningBatch(kKernelsInBuffer)) {
    uint8_t* buffer = pool.Lend().data();
    for (size_t i = 0; i < kKernelsInBuffer; ++i) Launch(calls, ++correlation);
    memcpy(buffer, records.data(), bytes);
    if (!DeliverRecords(cupti, buffer, bytes)) state.SkipWithError("CUPTI refused a record");
    pool.TakeBack(buffer);
  }
  pool.FreeUnused();
}

// With as many names as records, every kernel's name is sent.
BENCHMARK(KernelFromLaunchToBatch)->ArgName("names")->Arg(100)->Arg(kKernelsInBuffer);

}  // namespace
}  // namespace torchtrace::shim

BENCHMARK_MAIN();
