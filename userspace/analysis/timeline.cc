#include "analysis/timeline.h"

namespace torchtrace {

void Timeline::Consume(const Record& record) {
  if (const auto* enter = std::get_if<OpEnter>(&record)) {
    auto& [name, id] = childless_open_ops_[enter->thread];
    if (name == enter->name && id != 0 && id < enter->id) namesake_parents_.Add(enter->id, id);
    name = enter->name;
    id = enter->id;
  } else if (const auto* exit = std::get_if<OpExit>(&record)) {
    childless_open_ops_.erase(exit->thread);
  }
  replay_.Consume(record);
}

std::string Timeline::NameOf(ThreadId thread) const {
  const auto found = thread_names_.find(thread);
  return found != thread_names_.end() ? found->second : "";
}

void Timeline::OnCall(const Call& call, Callers callers) {
  const OpEnter& enter = call.enter;
  const Slice slice{++call_count_, enter.thread, enter.time, call.end()};
  listener_({call, callers, slice, SliceOf(enter.forward_op)});
  if (enter.id != 0) slices_.Add(enter.id, slice);
}

std::optional<Slice> Timeline::SliceOf(uint64_t op) const {
  for (size_t depth = 0; op != 0 && depth < kMaxCallDepth; ++depth) {
    if (const std::optional<Slice> slice = slices_.Find(op)) return slice;
    op = namesake_parents_.Find(op).value_or(0);
  }
  return std::nullopt;
}

}  // namespace torchtrace
