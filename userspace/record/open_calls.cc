#include "record/open_calls.h"

#include <algorithm>

namespace torchtrace {
namespace {

template <typename Predicate>
const OpenCall* FindInnermost(const std::vector<OpenCall>& calls, Predicate matches) {
  const auto found = std::find_if(calls.rbegin(), calls.rend(), matches);
  return found != calls.rend() ? &*found : nullptr;
}

}  // namespace

const OpenCall* OpenCalls::InnermostFunction(bool even_if_hidden) const {
  return FindInnermost(calls_, [&](const OpenCall& call) {
    return !call.is_label() && (even_if_hidden || !call.hidden);
  });
}

const OpenCall* OpenCalls::InnermostVisible() const {
  return FindInnermost(calls_, [](const OpenCall& call) { return !call.hidden; });
}

void OpenCalls::Open(OpenCall call) {
  if (calls_.size() < kMaxCallDepth) Enter(calls_.emplace_back(call));
}

void OpenCalls::Unwind(uint64_t limit, Nanos time, Ending ending) {
  for (const OpenCall* call = nullptr;
       (call = InnermostFunction(true)) != nullptr && call->stack_pointer < limit;) {
    Close(*call, time, ending);
  }
}

bool OpenCalls::Return(uint64_t key, Nanos time) {
  const OpenCall* call = InnermostFunction(true);
  if (call == nullptr || call->key != key) return false;
  Close(*call, time, Ending::kReturned);
  return true;
}

void OpenCalls::EndLabel(uint64_t key, Nanos time) {
  const OpenCall* label = FindInnermost(
      calls_, [&](const OpenCall& call) { return call.is_label() && call.key == key; });
  if (label != nullptr) Close(*label, time, Ending::kReturned);
}

void OpenCalls::Enter(OpenCall& call) {
  if (call.hidden) return;
  call.enter.thread = thread_;
  call.enter.id = ++last_op_id_;
  sink_.Consume(call.enter);
}

void OpenCalls::Close(const OpenCall& call, Nanos time, Ending ending) {
  const bool hidden = call.hidden;
  const auto above = calls_.erase(calls_.begin() + (&call - calls_.data()));
  if (hidden) return;
  for (auto inner = above; inner != calls_.end(); ++inner) {
    if (!inner->hidden) sink_.Consume(OpExit{time, thread_, Ending::kSuspended});
  }
  sink_.Consume(OpExit{time, thread_, ending});
  for (auto inner = above; inner != calls_.end(); ++inner) {
    inner->enter.time = time;
    inner->enter.starts_module = NameId::kNone;
    Enter(*inner);
  }
}

}  // namespace torchtrace
