// Turns enters and exits into finished calls, each with its own and its total cost.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "analysis/call.h"
#include "capture/records.h"

namespace torchtrace {

// One thread's calls. As in torch.profiler, an only child with its parent's name merges into it.
class CallStack {
 public:
  // `since` is when the thread's ops began to be watched. Each probe hit takes `probe_cost`.
  CallStack(ThreadId thread, Nanos since, Nanos probe_cost, CallObserver& observer);

  Callers callers() const { return callers_; }
  bool in_op() const { return frames_.size() > 1; }

  // `flops` are the op's own. If it has any, they stand for its children's too.
  void Enter(const OpEnter& enter, uint64_t flops);
  void Exit(const OpExit& exit);
  void ExitOrphan(const OrphanExit& exit);
  void Charge(const Usage& bytes) { frames_.back().self += bytes; }
  // For a hit that is neither an entry nor an exit.
  void ChargeProbe() { frames_.back().probe_time += probe_cost_; }
  // The innermost call must have a caller.
  void ChargeCaller(const Usage& usage) { frames_[frames_.size() - 2].self += usage; }

  // Watching stopped at `time`: the open calls end there, as partial ones. It resumes at `resume`.
  void Cut(Nanos time, Nanos resume);

 private:
  struct Frame {
    // `= default` would have all of `namesake` cleared, for every call.
    Frame() {}

    Usage self;
    Usage children;
    Nanos children_duration = 0;
    Nanos probe_time = 0;
    uint32_t child_count = 0;
    std::optional<Call> namesake;  // The first child, held back while it may yet merge.
  };

  Nanos Advance(Nanos time) { return now_ = std::max(now_, time); }
  void Pop(Nanos time, Ending ending);
  static Call Finish(const OpEnter& enter, const Frame& frame, Nanos time, Ending ending);

  ThreadId thread_;
  CallObserver& observer_;
  Nanos probe_cost_;
  Nanos now_;
  Nanos since_;
  size_t ignored_depth_ = 0;
  // frames_[0] stands for whatever the thread was in when watching began: no op, unless an orphan
  // exit shows otherwise.
  std::vector<Frame> frames_;
  std::vector<OpEnter> callers_;  // Those of frames_ from 1 on.
};

}  // namespace torchtrace
