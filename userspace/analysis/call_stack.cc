#include "analysis/call_stack.h"

#include <utility>

#include "base/saturating.h"

namespace torchtrace {

Usage& Usage::operator+=(const Usage& other) {
  time = SaturatingAdd(time, other.time);
  allocated_bytes = SaturatingAdd(allocated_bytes, other.allocated_bytes);
  freed_bytes = SaturatingAdd(freed_bytes, other.freed_bytes);
  return *this;
}

Usage Usage::operator*(uint32_t weight) const {
  return {SaturatingMultiply(time, weight), SaturatingMultiply(allocated_bytes, weight),
          SaturatingMultiply(freed_bytes, weight)};
}

CallStack::CallStack(ThreadId thread, Nanos since, CallObserver& observer)
    : thread_(thread), observer_(observer), now_(since), frames_(1) {
  ResetRoot(since);
}

void CallStack::Enter(const OpEnter& enter) {
  if (frames_.size() > kMaxCallDepth) {
    ++ignored_depth_;
    return;
  }
  Frame& parent = frames_.back();
  ++parent.child_count;
  if (parent.namesake) observer_.OnCall(*std::exchange(parent.namesake, std::nullopt));
  Call& call = frames_.emplace_back().call;
  call.enter = enter;
  call.enter.time = Advance(enter.time);
  call.whole = !enter.resumed;
}

void CallStack::Exit(const OpExit& exit) {
  if (ignored_depth_ > 0) {
    --ignored_depth_;
  } else if (in_op()) {
    Pop(Advance(exit.time), exit.ending);
  }
}

void CallStack::ExitOrphan(const OrphanExit& exit) {
  if (in_op()) return;
  Frame& root = frames_[0];
  const Nanos since = root.call.enter.time;
  root.call.enter.name = exit.name;
  const Call call = Finish(root, Advance(exit.time), Ending::kUnseen);
  observer_.OnCall(call);
  // Its own parent may be an orphan too.
  ResetRoot(since);
  root.children = call.total;
}

void CallStack::Cut(Nanos time, Nanos resume) {
  ignored_depth_ = 0;
  while (in_op()) Pop(Advance(time), Ending::kUnseen);
  observer_.OnOutsideOps(thread_, frames_[0].call.self);
  ResetRoot(Advance(resume));
}

void CallStack::Pop(Nanos time, Ending ending) {
  const Call call = Finish(frames_.back(), time, ending);
  frames_.pop_back();
  Frame& parent = frames_.back();
  parent.children += call.total;
  if (in_op() && parent.child_count == 1 && parent.call.enter.name == call.enter.name) {
    parent.namesake = call;
  } else {
    observer_.OnCall(call);
  }
}

Call CallStack::Finish(Frame& frame, Nanos time, Ending ending) {
  Call call = frame.call;
  call.whole &= ending != Ending::kUnseen;
  call.threw = ending == Ending::kThrew;
  call.self.time = time - call.enter.time - frame.children.time;
  call.total = call.self;
  call.total += frame.children;
  if (frame.namesake) call.self += frame.namesake->self;
  return call;
}

void CallStack::ResetRoot(Nanos time) {
  frames_[0] = {};
  frames_[0].call.enter = {.time = time, .thread = thread_};
}

}  // namespace torchtrace
