#include "record/sampler.h"

#include <unistd.h>
#include <algorithm>
#include <cmath>
#include "record/kernel_clock.h"

namespace torchtrace {
namespace {

// 151 times a second, which keeps step with no round interval.
constexpr Nanos kTimerPeriod = kSecond / 151;
// For each class of threads. The tracer unwinds every sample.
constexpr double kMostSamplesInASecond = 400;

}  // namespace

absl::Status Sampler::Start() {
  adjusted_ = KernelNow();
  for (const ThreadClass threads : {kMainThreads, kOtherThreads})
    programs_.SetSamplePeriod(threads, rates_.at(threads).period = kTimerPeriod);
  absl::Status refusal;
  for (int processor = 0; processor < sysconf(_SC_NPROCESSORS_CONF); ++processor) {
    absl::StatusOr<UniqueFd> timer = programs_.SampleProcessor(processor, kTimerPeriod);
    refusal.Update(timer.status());  // One that is offline refuses too.
    if (timer.ok()) timers_.emplace_back(*std::move(timer));
  }
  if (!timers_.empty()) return absl::OkStatus();
  // Waits alone would make the job look idle.
  for (const ThreadClass threads : {kMainThreads, kOtherThreads})
    programs_.SetSamplePeriod(threads, 0);
  return refusal;
}

void Sampler::Adjust(Nanos now) {
  if (timers_.empty() || now - adjusted_ < kSecond / 4) return;
  const double seconds = static_cast<double>(now - std::exchange(adjusted_, now)) / kSecond;
  programs_.ForgetBystanders();
  for (const ThreadClass threads : {kMainThreads, kOtherThreads}) {
    Rate& rate = rates_.at(threads);
    const uint64_t samples = programs_.samples_taken(threads);
    const double excess = static_cast<double>(samples - std::exchange(rate.samples, samples)) /
                          seconds / kMostSamplesInASecond;
    const double ticks = std::ceil(excess * static_cast<double>(rate.period) / kTimerPeriod);
    rate.period = std::clamp(static_cast<Nanos>(ticks) * kTimerPeriod, kTimerPeriod, kSecond);
    programs_.SetSamplePeriod(threads, rate.period);
  }
}

}  // namespace torchtrace
