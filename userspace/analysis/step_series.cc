#include "analysis/step_series.h"

#include <algorithm>
#include <utility>

namespace torchtrace {

void StepSeries::EndStep(Nanos time, Work work, Nanos first_op) {
  if (!boundary_) {
    boundary_ = {.time = std::min(first_op, time)};
    tainted_ = true;
  }
  Close(time, work);
}

void StepSeries::ExtendStep(Nanos time, Work work) {
  if (!latest_) return;
  latest_->step.end = std::max(latest_->step.end, time);
  boundary_ = {latest_->step.end, work};
}

void StepSeries::TakeInLabel(const Call& label, Work work) {
  if (latest_ && label.enter.time >= latest_->step.begin && label.enter.time < latest_->step.end)
    ExtendStep(label.end(), work);
}

void StepSeries::BeginStep(Nanos time, Work work, Callers callers) {
  for (const OpEnter& caller : callers) {
    if (caller.kind == OpKind::kLabel && (!boundary_ || caller.time > boundary_->time))
      time = std::min(time, caller.time);
  }
  if (!boundary_) {
    boundary_ = {time, work};
    has_open_step_ = true;
    tainted_ = false;
  } else if ((work - boundary_->work).ops > 0) {  // Not so when a DataLoader has just run out.
    Close(time, work);
  }
}

void StepSeries::Finish(Nanos time, Work work) {
  if (std::exchange(has_open_step_, false) && boundary_) {
    const Work tail = work - boundary_->work;
    if (tail.ops > 0 && !(latest_ && tail.IsLessThan(latest_->work))) Close(time, work);
  }
  if (latest_) Commit(std::exchange(latest_, std::nullopt)->step);
  boundary_.reset();
  first_is_settled_ = false;
}

void StepSeries::Close(Nanos time, Work work) {
  const Mark begin = boundary_.value_or(Mark{});
  const Stretch stretch{{.begin = begin.time,
                         .end = std::max(time, begin.time),
                         .timed = !std::exchange(tainted_, false)},
                        work - begin.work};
  if (latest_) {
    if (first_is_settled_ || !latest_->work.IsLessThan(stretch.work)) Commit(latest_->step);
    first_is_settled_ = true;
  }
  latest_ = stretch;
  boundary_ = {stretch.step.end, work};
}

void StepSeries::Commit(Step step) {
  step.number = statistics_.count();
  statistics_.Add(step);
  if (keep_steps_) steps_.push_back(step);
  recent_.push_back(step);
  if (recent_.size() > kRecentSteps) recent_.pop_front();
}

}  // namespace torchtrace
