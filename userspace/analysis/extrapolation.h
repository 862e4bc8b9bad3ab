// Works out how to scale the calls that a process's windows showed up to its whole time. Where
// beats mark whole steps in the windows, it goes by the count of steps, which keeps the counts per
// step exact. Otherwise it goes by the time that samples found in ops.
#pragma once

#include <optional>
#include "analysis/sample_facts.h"
#include "analysis/step.h"

namespace torchtrace {

struct Scaling {
  enum class Method : uint8_t { kExact, kBySteps, kBySamples };

  Method method = Method::kExact;
  // For the calls in whole steps, or with kBySamples for all.
  double calls = 1;
  double time = 1;
  double all_calls = 1;  // For what cannot be told by its step.
  uint64_t traced_steps = 0;
  uint64_t uncounted_steps = 0;  // An estimate of those that no beat marked.
};

// The calls that have ended since the last stretch did.
enum class Stretch : uint8_t {
  kWholeStep,
  kLoose,
  kNewKindOfStep,  // Loose, and so are all before it.
};

class Extrapolation {
 public:
  // Only what lies within `steps` counts, if they are given. They must outlive it.
  explicit Extrapolation(const StepList* steps) : steps_(steps) {}

  // The probes have gone in or come out, as the budget asks.
  void OnWindow(bool is_open);
  // Calls are missing for another reason.
  void OnLoss() { is_whole_ = false; }
  void OnBeatsStopped() { has_silences_ = true; }
  void OnOpTime(Nanos time) { op_time_ += static_cast<double>(time); }
  void OnProbeTime(Nanos time) { probe_time_ += static_cast<double>(time); }
  void OnSample(const Sample& sample, bool is_in_op);

  struct EndedStep {
    Stretch stretch = Stretch::kLoose;
    std::optional<Step> step;  // Nothing if its beginning was not heard.
  };
  // `depth` is the number of calls that the beat's thread has open.
  EndedStep OnBeat(const Beat& beat, size_t depth);

  bool is_in_window() const { return is_in_window_; }
  Scaling Result() const;

 private:
  struct Mark {
    Beat beat;
    size_t depth = 0;
    double op_time = 0;
    double probe_time = 0;
    double sampled_op_time = 0;
    double active_time = 0;
    double blocked_time = 0;
  };
  struct StepSums {
    uint64_t count = 0;
    double time = 0;       // Less the probes'.
    double busy_time = 0;  // Less the time blocked too, as between a server's requests.
    double queued = 0;
    double op_time = 0;
    double sampled_op_time = 0;
    double active_time = 0;
  };

  bool StepsBeganEarlier() const;
  const StepSums& untraced() const {
    return settled_.time > unsettled_.time / 2 ? settled_ : unsettled_;
  }
  void AddUntracedStep(const Mark& begin, const Mark& end);
  bool WasPreempted(const Step& step, Nanos queued) const;
  void AddStep(const Mark& begin, const Mark& end, StepSums& sums) const;

  const StepList* steps_;
  bool is_in_window_ = false;
  bool has_gaps_ = false;
  bool is_whole_ = false;     // The window has been open since the last beat.
  bool is_untraced_ = false;  // None has been.
  bool has_silences_ = false;
  // Running totals. The last two are from samples, and the first of those only between windows.
  double op_time_ = 0;
  double probe_time_ = 0;
  double sampled_op_time_ = 0;
  double active_time_ = 0;
  double blocked_time_ = 0;      // Of the last beat's thread.
  Nanos time_after_window_ = 0;  // In steps.
  Nanos last_active_ = 0;
  Mark first_;
  std::optional<Mark> last_;
  StepSums counted_;
  StepSums whole_;
  // Untraced steps. Those just after a window are slow, since its probes are still coming out.
  StepSums unsettled_;
  StepSums settled_;
};

}  // namespace torchtrace
