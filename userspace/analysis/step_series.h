// The steps of one process by one kind of boundary. A recording seldom starts or ends on a
// boundary, so the first and last stretch count only if they did as much work as their neighbour.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "analysis/call.h"
#include "analysis/step.h"

namespace torchtrace {

// Running counts of a process's ops.
struct Work {
  uint64_t ops = 0;
  uint64_t module_ops = 0;

  Work operator-(const Work& earlier) const {
    return {ops - earlier.ops, module_ops - earlier.module_ops};
  }
  // The model's ops tell best, since code around it falls on either side of a boundary.
  bool IsLessThan(const Work& other) const {
    return other.module_ops > 0 ? module_ops < other.module_ops : ops < other.ops;
  }
};

inline constexpr size_t kRecentSteps = 1000;

class StepSeries {
 public:
  explicit StepSeries(bool keep_steps) : keep_steps_(keep_steps) {}

  // A step ends at `time`. The first began at `first_op`.
  void EndStep(Nanos time, Work work, Nanos first_op);
  // The latest step turned out to last until `time`.
  void ExtendStep(Nanos time, Work work);
  // A label that began in the latest step and ends after it is a part of that step.
  void TakeInLabel(const Call& label, Work work);
  // A step begins at `time`, or with a label around it that began since the last one did. That ends
  // the one before.
  void BeginStep(Nanos time, Work work, Callers callers);
  // What seemed to begin the first step did not.
  void ForgetBeginning() {
    if (empty()) boundary_.reset();
  }
  // A step whose ends are both known.
  void Add(const Step& step) { Commit(step); }
  // Events were lost in the current step.
  void Taint() { tainted_ = true; }
  // The process's last op ended at `time`.
  void Finish(Nanos time, Work work);

  // Steps that are known to count. Before Finish, the latest may be missing from the others below.
  uint64_t count() const { return statistics_.count() + (latest_ && first_is_settled_ ? 1 : 0); }
  bool empty() const { return !latest_ && statistics_.count() == 0; }
  const StepStatistics& statistics() const { return statistics_; }
  const StepList& steps() const { return steps_; }
  // The last kRecentSteps, which are always kept.
  const std::deque<Step>& recent() const { return recent_; }

 private:
  struct Mark {
    Nanos time = 0;
    Work work;
  };
  struct Stretch {
    Step step;
    Work work;
  };

  void Close(Nanos time, Work work);
  void Commit(Step step);

  bool keep_steps_;
  bool has_open_step_ = false;
  bool first_is_settled_ = false;
  bool tainted_ = false;
  std::optional<Mark> boundary_;
  std::optional<Stretch> latest_;
  StepStatistics statistics_;
  StepList steps_;
  std::deque<Step> recent_;
};

}  // namespace torchtrace
