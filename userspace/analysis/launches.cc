#include "analysis/launches.h"

#include <algorithm>
#include <utility>

namespace torchtrace {
namespace {

bool ExpectsKernel(const OpEnter& call) { return IsLaunch(call.kind) && !call.may_run_nothing; }

}  // namespace

size_t OwnerAmong(Callers calls) {
  size_t owner = calls.size() - 1;
  while (owner > 0 && IsGpuCall(calls[owner - 1].kind)) --owner;
  if (owner > 0 && calls[owner - 1].kind != OpKind::kLabel &&
      calls[owner - 1].context == calls.back().context)
    --owner;
  while (owner > 0 && calls[owner - 1].name == calls[owner].name) --owner;
  return owner;
}

std::vector<OpEnter> Launcher::Path() const {
  std::vector<OpEnter> path;
  for (const Launcher* call = owner; call != nullptr; call = call->caller.get())
    path.push_back(call->enter);
  std::reverse(path.begin(), path.end());
  return path;
}

const Launches::OpenLaunchers& Launches::Follow(Callers calls,
                                                const std::shared_ptr<Launcher>& root) {
  OpenLaunchers& open = open_[calls[0].thread.tid];
  size_t depth = 0;
  while (depth < std::min(open.size(), calls.size()) && open[depth].first == calls[depth].id)
    ++depth;
  for (open.resize(depth); depth < calls.size(); ++depth) {
    std::shared_ptr<Launcher> caller = depth > 0 ? open.back().second : root;
    // A child with its parent's name may merge into it, so the two are one here.
    const bool merges = depth > 0 && calls[depth].name == calls[depth - 1].name;
    open.emplace_back(calls[depth].id,
                      merges ? caller : std::make_shared<Launcher>(Launcher{calls[depth], caller}));
  }
  return open;
}

void Launches::OnEnter(Callers waiting, Callers calls, bool in_scope) {
  const OpEnter& call = calls.back();
  const bool is_inner = calls.size() > 1 && IsGpuCall(calls[calls.size() - 2].kind);
  if (in_scope && ExpectsKernel(call) && !is_inner) ++counts_.launches;
  if (!call.correlation || call.kind == OpKind::kGpuAllocation) return;
  const std::shared_ptr<Launcher> root =
      waiting.empty() ? nullptr : Follow(waiting, nullptr).back().second;
  const OpenLaunchers& open = Follow(calls, root);
  const std::shared_ptr<Launcher>& launch = open.back().second;
  launch->owner = open[OwnerAmong(calls)].second.get();
  launch->was_in_scope = in_scope;
  answered_.Erase(*call.correlation);  // Ids wrap.
  awaited_.Add(*call.correlation, launch);
}

void Launches::OnCall(const Call& call, size_t depth, bool in_scope) {
  const auto open = open_.find(call.enter.thread.tid);
  if (open == open_.end() || depth >= open->second.size()) return;
  Launcher& launcher = *open->second[depth].second;
  if (launcher.enter.id != call.enter.id || launcher.state != Launcher::State::kOpen) return;
  launcher.state = !in_scope    ? Launcher::State::kOutOfScope
                   : call.whole ? Launcher::State::kWhole
                                : Launcher::State::kPartial;
  if (launcher.total_time > 0)
    Charge(launcher, std::exchange(launcher.self_time, 0), std::exchange(launcher.total_time, 0));
}

void Launches::OnWork(const GpuWork& work, bool starts_in_scope) {
  const std::shared_ptr<Launcher> launch = Answer(work.correlation);
  observer_.OnGpuWork(work, launch.get(), launch ? launch->was_in_scope : starts_in_scope);
  if (!launch || work.kind == WorkKind::kSync) return;
  for (Launcher* call = launch->owner; call != nullptr; call = call->caller.get())
    Charge(*call, call == launch->owner ? work.duration : 0, work.duration);
}

std::shared_ptr<Launcher> Launches::Answer(uint32_t correlation) {
  const std::shared_ptr<Launcher>* found = awaited_.Find(correlation);
  if (found == nullptr) {
    found = answered_.Find(correlation);
    return found != nullptr ? *found : nullptr;
  }
  std::shared_ptr<Launcher> launch = *found;
  awaited_.Erase(correlation);
  if (launch->was_in_scope && ExpectsKernel(launch->enter)) ++counts_.answered;
  if (launch->enter.kind != OpKind::kGpuLaunch) answered_.Add(correlation, launch);
  return launch;
}

void Launches::Charge(Launcher& launcher, Nanos self_time, Nanos total_time) {
  if (launcher.state == Launcher::State::kOpen) {
    launcher.self_time = SaturatingAdd(launcher.self_time, self_time);
    launcher.total_time = SaturatingAdd(launcher.total_time, total_time);
  } else if (launcher.state != Launcher::State::kOutOfScope) {
    observer_.OnGpuTime({.enter = launcher.enter,
                         .total = {.gpu = {.time = total_time}},
                         .self = {.gpu = {.time = self_time}},
                         .whole = launcher.state == Launcher::State::kWhole});
  }
}

}  // namespace torchtrace
