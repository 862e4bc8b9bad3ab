#include "analysis/extrapolation.h"

#include <algorithm>
#include <cmath>
#include "base/saturating.h"

namespace torchtrace {

void Extrapolation::OnWindow(bool is_open) {
  has_gaps_ |= !is_open;
  is_in_window_ = is_open;
  is_whole_ = is_untraced_ = false;
  time_after_window_ = 0;
}

void Extrapolation::OnSample(const Sample& sample, bool is_in_op) {
  // A job that has gone this long with no op in a sample is not taken to be making steps.
  constexpr Nanos kLongestPause = 200 * kMillisecond;
  if (last_ && last_->beat.thread == sample.thread)
    blocked_time_ += static_cast<double>(sample.blocked);
  if (is_in_window_) return;
  has_gaps_ = true;
  if (!is_in_op || (steps_ != nullptr && StepAt(*steps_, sample.time) == nullptr)) return;
  sampled_op_time_ += static_cast<double>(sample.duration());
  const Nanos pause = sample.time - std::exchange(last_active_, sample.time);
  active_time_ +=
      static_cast<double>(pause <= kLongestPause ? std::max<Nanos>(pause, 0) : sample.running);
}

Extrapolation::EndedStep Extrapolation::OnBeat(const Beat& beat, size_t depth) {
  constexpr double kMostProbeShare = 0.05;
  const Mark end{beat, depth, op_time_, probe_time_, sampled_op_time_, active_time_, blocked_time_};
  const std::optional<Mark> begin = std::exchange(last_, end);
  const bool was_whole = std::exchange(is_whole_, is_in_window_);
  const bool was_untraced = std::exchange(is_untraced_, !is_in_window_);
  has_gaps_ |= !is_in_window_;
  if (!begin) {
    first_ = end;
    return {};
  }
  if (begin->beat.source != beat.source || begin->beat.marker != beat.marker) {
    counted_ = whole_ = unsettled_ = settled_ = {};
    first_ = end;
    return {Stretch::kNewKindOfStep};
  }
  has_silences_ |= beat.follows_silence;
  if (beat.follows_silence || beat.time < begin->beat.time) return {};
  Step step{.begin = begin->beat.time, .end = beat.time};
  step.timed =
      end.probe_time - begin->probe_time <= kMostProbeShare * static_cast<double>(step.duration());
  if (steps_ != nullptr && !IsWithinSteps(*steps_, step.begin, step.end)) return {.step = step};
  AddStep(*begin, end, counted_);
  if (was_untraced) AddUntracedStep(*begin, end);
  // With more calls open now than then, the window began within a call that it did not see.
  if (!was_whole || depth > begin->depth || WasPreempted(step, beat.queued)) return {.step = step};
  AddStep(*begin, end, whole_);
  return {Stretch::kWholeStep, step};
}

// As it would have been with no beat, which is how the steps are that it must stand for.
void Extrapolation::AddUntracedStep(const Mark& begin, const Mark& end) {
  constexpr Nanos kDetaching = 40 * kMillisecond;
  const Nanos duration = end.beat.time - begin.beat.time;
  Mark unprobed = end;
  unprobed.probe_time += static_cast<double>(std::min(end.beat.cost, duration / 2));
  AddStep(begin, unprobed, time_after_window_ < kDetaching ? unsettled_ : settled_);
  time_after_window_ = SaturatingAdd(time_after_window_, duration);
}

// Far more than is usual for the job. Scaled up, that would make some small op look slow.
bool Extrapolation::WasPreempted(const Step& step, Nanos queued) const {
  constexpr double kMargin = 0.1;
  const double usual = counted_.queued / std::max(counted_.time, 1.0);
  return static_cast<double>(queued) > (2 * usual + kMargin) * static_cast<double>(step.duration());
}

void Extrapolation::AddStep(const Mark& begin, const Mark& end, StepSums& sums) const {
  ++sums.count;
  sums.queued += static_cast<double>(end.beat.queued);
  const double time = std::max(
      static_cast<double>(end.beat.time - begin.beat.time) - (end.probe_time - begin.probe_time),
      0.0);
  sums.time += time;
  sums.busy_time +=
      std::max(time - (end.blocked_time - begin.blocked_time), end.op_time - begin.op_time);
  sums.op_time += end.op_time - begin.op_time;
  sums.sampled_op_time += end.sampled_op_time - begin.sampled_op_time;
  sums.active_time += end.active_time - begin.active_time;
}

// The beat may be found late. The time before it was as full of ops as the steps are.
bool Extrapolation::StepsBeganEarlier() const {
  constexpr double kLeastTime = 0.25 * kSecond;
  constexpr double kMostDifference = 0.3;
  if (first_.active_time < kLeastTime || untraced().sampled_op_time <= 0 || untraced().time <= 0)
    return false;
  const double ratio =
      first_.sampled_op_time / first_.active_time / (untraced().sampled_op_time / untraced().time);
  return std::abs(ratio - 1) < kMostDifference;
}

Scaling Extrapolation::Result() const {
  if (!has_gaps_) return {};
  double uncounted_time = 0;
  Scaling scaling{.method = Scaling::Method::kBySamples};
  double sampled_in_steps = counted_.sampled_op_time;
  if (steps_ == nullptr && untraced().time > 0 && (has_silences_ || StepsBeganEarlier())) {
    uncounted_time =
        has_silences_ ? std::max(active_time_ - counted_.active_time, 0.0) : first_.active_time;
    sampled_in_steps = has_silences_ ? sampled_op_time_ : sampled_in_steps + first_.sampled_op_time;
    scaling.uncounted_steps = Scaled(untraced().count, uncounted_time / untraced().time);
  }
  // The job may have gone on to work that has no such steps.
  const bool steps_are_most = sampled_in_steps >= sampled_op_time_ / 2;
  if (whole_.count == 0 || whole_.busy_time <= 0 || !steps_are_most) {
    // The rows are then of all the time, so the count of steps must be too.
    if (const double counted = counted_.op_time + counted_.sampled_op_time;
        counted > 0 && steps_ == nullptr)
      scaling.uncounted_steps =
          Scaled(counted_.count, std::max((op_time_ + sampled_op_time_) / counted - 1, 0.0));
    scaling.calls = scaling.time = scaling.all_calls =
        1 + (op_time_ > 0 ? sampled_op_time_ / op_time_ : 0);
    return scaling;
  }
  scaling.method = Scaling::Method::kBySteps;
  scaling.traced_steps = whole_.count;
  scaling.calls = static_cast<double>(SaturatingAdd(counted_.count, scaling.uncounted_steps)) /
                  static_cast<double>(whole_.count);
  // Probes slow a step by more than is subtracted for them, and the rows must still fit in the
  // time.
  if (uncounted_time > 0) uncounted_time *= untraced().busy_time / untraced().time;
  scaling.time = std::min(scaling.calls, (counted_.busy_time + uncounted_time) / whole_.busy_time);
  scaling.all_calls = op_time_ > 0 ? std::max(1.0, scaling.calls * whole_.op_time / op_time_) : 1;
  return scaling;
}

}  // namespace torchtrace
