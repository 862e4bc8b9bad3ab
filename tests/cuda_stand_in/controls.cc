// What tests call, through tests/e2e/targets/gpu_stand_in.py, to drive and question the devices.
#include <cuda.h>

#include <algorithm>
#include <string_view>
#include <thread>
#include <vector>

#include "core/api_call.h"
#include "core/api_names.h"
#include "core/kernels.h"
#include "core/support.h"
#include "core/timeline.h"
#include "core/work_log.h"

namespace cuda_stand_in {
namespace {

CUresult LaunchOneBlock(CUfunction kernel, CUstream stream) {
  return cuLaunchKernel(kernel, 1, 1, 1, 128, 1, 1, 0, stream, nullptr, nullptr);
}

void FloodOneStream(uint64_t launches, double nanoseconds_apart) {
  // So short that the device keeps up at any rate.
  static CUfunc_st kernel{"stand_in_flood", 100};
  constexpr uint64_t kLaunchesBetweenSleeps = 64;
  CUstream stream = TheTimeline().CreateStream(0);
  const uint64_t start = Now();
  for (uint64_t done = 0; done < launches; ++done) {
    if (done % kLaunchesBetweenSleeps == 0)
      SleepUntil(start + static_cast<uint64_t>(static_cast<double>(done) * nanoseconds_apart));
    LaunchOneBlock(&kernel, stream);
  }
  SleepUntil(TheTimeline().BusyUntil(stream));
}

}  // namespace

extern "C" {

uint64_t stand_in_work_count() { return WorkCount(); }

// Reads the first logged work whose number is at least `number`, if there is any.
bool stand_in_read_work(uint64_t number, LoggedWork* entry) {
  const std::optional<LoggedWork> found = FirstLoggedWorkFrom(number);
  if (found) *entry = *found;
  return found.has_value();
}

void stand_in_keep_log(bool keep) { KeepWorkLog(keep); }

// 0 brings back the usual durations.
void stand_in_set_kernel_duration(uint64_t nanoseconds) { SetKernelDuration(nanoseconds); }

CUresult stand_in_launch(const char* name, CUstream stream) {
  cuInit(0);
  return LaunchOneBlock(KernelNamed(name), stream);
}

// Returns when all have run. The rate is for all threads together, and 0 is as fast as they can.
void stand_in_flood(uint64_t launches, uint64_t per_second, uint32_t threads) {
  cuInit(0);
  const double nanoseconds_apart =
      per_second ? static_cast<double>(kSecond * threads) / static_cast<double>(per_second) : 0;
  std::vector<std::jthread> others;
  for (uint32_t i = 1; i < threads; ++i)
    others.emplace_back(FloodOneStream, launches / threads, nanoseconds_apart);
  FloodOneStream(launches - launches / threads * (threads - 1), nanoseconds_apart);
}

// A call that only CUPTI sees, with all its arguments zero. Returns its correlation id, or -1 if
// CUPTI knows no such function.
int64_t stand_in_call(const char* function) {
  cuInit(0);
  for (const auto domain : {CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_CB_DOMAIN_DRIVER_API}) {
    const std::vector<ApiName>& names = ApiNames(domain);
    const auto newest = std::find_if(names.rbegin(), names.rend(), [&](const ApiName& name) {
      return name.versioned && name.function == std::string_view(function);
    });
    if (newest == names.rend()) continue;
    TypedCall<int> call(domain, static_cast<CUpti_CallbackId>(names.rend() - newest - 1));
    call.Run([] {});
    return call.correlation;
  }
  return -1;
}

// Queues work with no call. Its start is chosen here, and its name is copied.
void stand_in_add_work(const Work* given) {
  Work work = *given;
  if (work.name) work.name = KernelNamed(work.name)->name;
  TheTimeline().Run(TheTimeline().StreamWithId(work.device, work.stream), work);
}

}  // extern "C"
}  // namespace cuda_stand_in
