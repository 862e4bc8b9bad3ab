#include "record/sampler.h"

#include <unistd.h>
#include <algorithm>
#include <cmath>
#include "record/kernel_clock.h"

namespace torchtrace {

// Neither rate keeps step with a round interval. At the higher, samples alone would spend a small
// budget.
Nanos Sampler::TimerPeriodFor(std::optional<double> budget) {
  constexpr double kSmallBudget = 0.02;
  return kSecond / (budget > 0 && budget <= kSmallBudget ? 37 : 151);
}

absl::Status Sampler::Start() {
  adjusted_ = KernelNow();
  for (const ThreadClass threads : {kMainThreads, kOtherThreads})
    programs_.SetSamplePeriod(threads, rates_.at(threads).period = timer_period_);
  absl::Status refusal;
  for (int processor = 0; processor < sysconf(_SC_NPROCESSORS_CONF); ++processor) {
    absl::StatusOr<UniqueFd> timer = programs_.SampleProcessor(processor, timer_period_);
    refusal.Update(timer.status());  // One that is offline refuses too.
    if (timer.ok()) timers_.emplace_back(*std::move(timer));
  }
  if (!timers_.empty()) return absl::OkStatus();
  // Waits alone would make the job look idle.
  for (const ThreadClass threads : {kMainThreads, kOtherThreads})
    programs_.SetSamplePeriod(threads, 0);
  return refusal;
}

void Sampler::Adjust(Nanos now, bool is_felt) {
  if (timers_.empty() || now - adjusted_ < kSecond / 4) return;
  const double seconds = static_cast<double>(now - std::exchange(adjusted_, now)) / kSecond;
  // For each class of threads. The tracer unwinds every sample.
  constexpr double kBusyThreadsAtFullRate = 2.65;
  constexpr double kIfTheJobPaysForIt = 0.55;
  const double most_in_a_second = (is_felt ? kIfTheJobPaysForIt : kBusyThreadsAtFullRate) *
                                  kSecond / static_cast<double>(timer_period_);
  programs_.ForgetBystanders();
  for (const ThreadClass threads : {kMainThreads, kOtherThreads}) {
    Rate& rate = rates_.at(threads);
    const uint64_t samples = programs_.samples_taken(threads);
    const double excess = static_cast<double>(samples - std::exchange(rate.samples, samples)) /
                          seconds / most_in_a_second;
    const Nanos ticks_so_far = rate.period / timer_period_;
    const double ticks = std::ceil(excess * static_cast<double>(ticks_so_far));
    rate.period = std::clamp(static_cast<Nanos>(ticks) * timer_period_, timer_period_, kSecond);
    programs_.SetSamplePeriod(threads, rate.period);
  }
}

}  // namespace torchtrace
