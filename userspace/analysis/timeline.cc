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
  uint64_t owner = 0;
  if (IsGpuCall(enter.kind)) {
    std::vector<OpEnter> calls(callers.begin(), callers.end());
    calls.push_back(enter);
    owner = EarlyNumberOf(calls[OwnerAmong(calls)]);
  }
  const uint64_t* early = early_numbers_.Find(enter.id);
  const Slice slice{early != nullptr ? *early : ++call_count_, enter.thread, enter.time,
                    call.end()};
  listener_({call, callers, slice, SliceOf(enter.forward_op), owner});
  if (enter.id != 0) slices_.Add(enter.id, slice);
}

void Timeline::OnGpuWork(const GpuWork& work, const Launcher* launch, bool in_scope) {
  if (!in_scope || work.is_untimed) return;
  if (launch == nullptr) return work_listener_({work});
  work_listener_({work, &launch->enter, EarlyNumberOf(launch->owner->enter)});
}

uint64_t Timeline::EarlyNumberOf(const OpEnter& call) {
  const uint64_t* number = early_numbers_.Find(call.id);
  return number != nullptr ? *number : early_numbers_.Add(call.id, ++call_count_);
}

std::optional<Slice> Timeline::SliceOf(uint64_t op) const {
  for (size_t depth = 0; op != 0 && depth < kMaxCallDepth; ++depth) {
    if (const Slice* slice = slices_.Find(op)) return *slice;
    const uint64_t* parent = namesake_parents_.Find(op);
    op = parent != nullptr ? *parent : 0;
  }
  return std::nullopt;
}

}  // namespace torchtrace
