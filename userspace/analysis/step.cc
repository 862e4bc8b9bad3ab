#include "analysis/step.h"

#include <algorithm>

namespace torchtrace {
namespace {

StepList::const_iterator FirstBeginningAfter(const StepList& steps, Nanos time) {
  return std::upper_bound(steps.begin(), steps.end(), time,
                          [](Nanos at, const Step& step) { return at < step.begin; });
}

}  // namespace

const Step* StepAt(const StepList& steps, Nanos time) {
  const auto next = FirstBeginningAfter(steps, time);
  return next != steps.begin() && time <= std::prev(next)->end ? &*std::prev(next) : nullptr;
}

bool IsWithinSteps(const StepList& steps, Nanos begin, Nanos end) {
  return StepAt(steps, begin) != nullptr && TimeInSteps(steps, begin, end) == end - begin;
}

Nanos TimeInSteps(const StepList& steps, Nanos begin, Nanos end) {
  auto step = FirstBeginningAfter(steps, begin);
  if (step != steps.begin()) --step;
  Nanos time = 0;
  for (; step != steps.end() && step->begin < end; ++step) {
    time += std::max<Nanos>(std::min(end, step->end) - std::max(begin, step->begin), 0);
  }
  return time;
}

void StepStatistics::Add(const Step& step) {
  constexpr size_t kMaxDurations = 100'000;
  ++count_;
  // One that is not timed stands in only until there is one that is.
  if (timed_count_ == 0 || (step.timed && step.duration() > slowest_.duration())) slowest_ = step;
  if (!step.timed || timed_count_++ % sampling_stride_ != 0) return;
  durations_.push_back(step.duration());
  if (durations_.size() < kMaxDurations) return;
  for (size_t i = 0; i < kMaxDurations / 2; ++i) durations_[i] = durations_[2 * i];
  durations_.resize(kMaxDurations / 2);
  sampling_stride_ *= 2;
}

StepSummary StepStatistics::Summarize(StepSource source, std::string marker) const {
  std::vector<Nanos> sorted = durations_;
  if (sorted.empty()) sorted.push_back(slowest_.duration());
  std::sort(sorted.begin(), sorted.end());
  const auto nearest_rank = [&](size_t percent) {
    return sorted[(sorted.size() * percent + 99) / 100 - 1];
  };
  return {.source = source,
          .marker = std::move(marker),
          .count = count_,
          .median = nearest_rank(50),
          .p95 = nearest_rank(95),
          .slowest = slowest_};
}

}  // namespace torchtrace
