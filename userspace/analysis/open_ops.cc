#include "analysis/open_ops.h"

#include <algorithm>

#include "analysis/step_finder.h"

namespace torchtrace {

void OpenOps::Consume(const Record& record) {
  std::visit(Overloaded{
                 [&](const OpEnter& enter) { Enter(enter); },
                 [&](const OpExit& exit) {
                   std::vector<OpenOp>& open = threads_[exit.thread];
                   if (!open.empty()) open.pop_back();
                 },
                 [&](const ThreadEnd& end) { threads_.erase(end.thread); },
                 [&](const SourceChange& change) {
                   if (change.source == Source::kOps) Forget(change.process);
                 },
                 [&](const ProcessEnd& end) { Forget(end.process); },
                 [&](const Loss&) { threads_.clear(); },
                 [&](const FileGap&) { threads_.clear(); },
                 [&](const auto&) { definitions_.Add(record); },
             },
             record);
}

void OpenOps::Forget(ProcessId process) {
  absl::erase_if(threads_, [&](const auto& entry) { return entry.first.process == process; });
}

void OpenOps::Enter(const OpEnter& enter) {
  std::vector<OpenOp>& open = threads_[enter.thread];
  if (open.size() >= kMaxCallDepth) open.clear();  // No recorder writes that.
  Place place = open.empty() ? Place{} : open.back().place;
  MoveTo(enter.context, place);
  place.chain = chains_.Extend(place.chain, enter);
  ++call_count_;
  if (enter.kind == OpKind::kLabel) {
    const std::string& name = definitions_.TextOf(enter.name);
    if (name.starts_with(kDataLoaderLabel)) place.phase = Phase::kLoading;
    if (name.starts_with("Optimizer.zero_grad#")) place.phase = Phase::kZeroGrad;
    if (name.starts_with(kOptimizerLabel)) {
      place.phase = Phase::kOptimizer;
      if (place.optimizer_step == 0) place.optimizer_step = call_count_;
    }
  } else if (enter.kind == OpKind::kBackward) {
    place.phase = Phase::kBackward;
  } else if (enter.kind == OpKind::kOperator || enter.kind == OpKind::kNode) {
    if (place.op == 0) place.op = call_count_;
  } else if (place.phase == Phase::kPlain && !IsGpuCall(enter.kind)) {
    place.phase = Phase::kForward;  // Compiled code, or an autograd.Function.
  }
  open.push_back({place, enter.name});
}

void OpenOps::MoveTo(ContextId context, Place& place) {
  if (context == place.context) return;
  const NameId outer_module = definitions_.Get(std::exchange(place.context, context)).module;
  if (place.phase == Phase::kBackward || place.phase == Phase::kLoading) return;
  const NameId module = definitions_.Get(context).module;
  if (LoadsData(context)) {
    place.phase = Phase::kLoading;
  } else if (module != NameId::kNone && module != outer_module) {
    place.phase = Phase::kForward;
  }
}

// A worker has no label around its fetching.
bool OpenOps::LoadsData(ContextId context) {
  const auto [entry, is_new] = loads_data_.try_emplace(context, false);
  if (!is_new) return entry->second;
  for (const StackFrame* frame : definitions_.FramesOf(definitions_.Get(context).stack))
    entry->second |= definitions_.TextOf(frame->file).ends_with("/utils/data/_utils/fetch.py");
  return entry->second;
}

Place OpenOps::PlaceOf(ThreadId thread, ContextId context) {
  const auto open = threads_.find(thread);
  Place place =
      open == threads_.end() || open->second.empty() ? Place{} : open->second.back().place;
  if (context != ContextId::kNone) MoveTo(context, place);
  return place;
}

bool OpenOps::IsInStep(uint64_t optimizer_step) const {
  return std::any_of(threads_.begin(), threads_.end(), [&](const auto& entry) {
    return !entry.second.empty() && entry.second.back().place.optimizer_step == optimizer_step;
  });
}

bool OpenOps::IsInCallOf(ProcessId process, std::string_view name) const {
  for (const auto& [thread, open] : threads_) {
    for (const OpenOp& op : open) {
      if (thread.process == process && definitions_.TextOf(op.name) == name) return true;
    }
  }
  return false;
}

}  // namespace torchtrace
