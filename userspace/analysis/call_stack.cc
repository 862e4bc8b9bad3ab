#include "analysis/call_stack.h"

#include <utility>

namespace torchtrace {

CallStack::CallStack(ThreadId thread, Nanos since, Nanos probe_cost, CallObserver& observer)
    : thread_(thread),
      observer_(observer),
      probe_cost_(probe_cost),
      now_(since),
      since_(since),
      frames_(1) {}

void CallStack::Enter(const OpEnter& enter, uint64_t flops) {
  if (frames_.size() > kMaxCallDepth) {
    ++ignored_depth_;
    return;
  }
  Frame& parent = frames_.back();
  ++parent.child_count;
  if (parent.namesake) observer_.OnCall(*std::exchange(parent.namesake, std::nullopt), callers_);
  // Half of a trap comes before the event's time and half after, at the entry and at the exit.
  parent.probe_time += probe_cost_ + enter.reading * kReadingUnit;
  Frame& frame = frames_.emplace_back();
  frame.self.flops = flops;
  frame.probe_time = probe_cost_;
  callers_.emplace_back(enter).time = Advance(enter.time);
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
  const OpEnter enter{.time = since_, .thread = thread_, .name = exit.name};
  const Call call = Finish(enter, frames_[0], Advance(exit.time), Ending::kUnseen);
  observer_.OnCall(call, {});
  // Its own parent may be an orphan too.
  frames_[0] = {};
  frames_[0].children = call.total;
  frames_[0].children_duration = call.duration;
}

void CallStack::Cut(Nanos time, Nanos resume) {
  ignored_depth_ = 0;
  while (in_op()) Pop(Advance(time), Ending::kUnseen);
  observer_.OnOutsideOps(thread_, frames_[0].self);
  frames_[0] = {};
  since_ = Advance(resume);
}

void CallStack::Pop(Nanos time, Ending ending) {
  const Call call = Finish(callers_.back(), frames_.back(), time, ending);
  frames_.pop_back();
  callers_.pop_back();
  Frame& parent = frames_.back();
  parent.children += call.total;
  parent.children_duration += call.duration;
  if (in_op() && parent.child_count == 1 && callers_.back().name == call.enter.name) {
    parent.namesake = call;
  } else {
    observer_.OnCall(call, callers_);
  }
}

Call CallStack::Finish(const OpEnter& enter, const Frame& frame, Nanos time, Ending ending) {
  Call call{.enter = enter,
            .self = frame.self,
            .whole = !enter.resumed && ending != Ending::kUnseen,
            .ending = ending,
            .duration = time - enter.time};
  const Nanos own = call.duration - frame.children_duration;
  call.probe_time = std::min(own, frame.probe_time);
  call.self.time = own - call.probe_time;
  if (ending == Ending::kThrew) call.self.flops = 0;
  call.total = call.self;
  call.total += frame.children;
  if (call.self.flops > 0) call.total.flops = call.self.flops;
  if (frame.namesake) {
    call.self += frame.namesake->self;
    call.probe_time += frame.namesake->probe_time;
  }
  return call;
}

}  // namespace torchtrace
