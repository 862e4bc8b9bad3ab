// Turns enters and exits into finished calls, each with its own and its total cost.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "capture/records.h"

namespace torchtrace {

struct Usage {
  Nanos time = 0;
  uint64_t allocated_bytes = 0;
  uint64_t freed_bytes = 0;

  Usage& operator+=(const Usage& other);
  Usage operator*(uint32_t weight) const;
  bool operator==(const Usage&) const = default;
};

struct Call {
  OpEnter enter;
  Usage total;
  Usage self;
  // False if its start or its end was not seen. The usage is then that of the part that was.
  bool whole = true;
  bool threw = false;
};

class CallObserver {
 public:
  virtual ~CallObserver() = default;
  // Children come before their parent.
  virtual void OnCall(const Call& call) = 0;
  // Bytes only: ProcessClock counts the time.
  virtual void OnOutsideOps(ThreadId thread, const Usage& usage) = 0;
};

// One thread's calls. As in torch.profiler, an only child with its parent's name merges into it.
class CallStack {
 public:
  // `since` is when the thread's ops began to be watched.
  CallStack(ThreadId thread, Nanos since, CallObserver& observer);

  bool in_op() const { return frames_.size() > 1; }

  void Enter(const OpEnter& enter);
  void Exit(const OpExit& exit);
  void ExitOrphan(const OrphanExit& exit);
  void Charge(const Usage& bytes) { frames_.back().call.self += bytes; }

  // Watching stopped at `time`: the open calls end there, as partial ones. It resumes at `resume`.
  void Cut(Nanos time, Nanos resume);

 private:
  struct Frame {
    Call call;
    Usage children;
    uint32_t child_count = 0;
    std::optional<Call> namesake;  // The first child, held back while it may yet merge.
  };

  Nanos Advance(Nanos time) { return now_ = std::max(now_, time); }
  void Pop(Nanos time, Ending ending);
  Call Finish(Frame& frame, Nanos time, Ending ending);
  void ResetRoot(Nanos time);

  ThreadId thread_;
  CallObserver& observer_;
  Nanos now_;
  size_t ignored_depth_ = 0;
  // frames_[0] stands for whatever the thread was in when watching began: no op, unless an orphan
  // exit shows otherwise.
  std::vector<Frame> frames_;
};

}  // namespace torchtrace
