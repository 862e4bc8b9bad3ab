#include "record/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "absl/time/clock.h"
#include "base/saturating.h"
#include "record/kernel_clock.h"
#include "target/load_holder.h"
#include "target/process_survey.h"

namespace torchtrace {
namespace {

// Most children are gone, or have called exec, within this time, and so never need a probe.
constexpr Nanos kSettlingTime = 30 * kMillisecond;
// One call of Update scans for about this long at most, so that a storm of forks cannot keep the
// recorder from its signals and its deadline.
constexpr Nanos kScanningTime = 50 * kMillisecond;
constexpr Nanos kTimeForLastKernels = 1500 * kMillisecond;

}  // namespace

absl::Status Job::Adopt(const std::vector<pid_t>& roots) {
  for (const pid_t root : roots) {
    TT_ASSIGN_OR_RETURN(Member * member, Add(root));
    member->is_root = true;
    TT_RETURN_IF_ERROR(context_.programs.Follow(member->process.pid(), {}));
  }
  TT_RETURN_IF_ERROR(FollowDescendants());
  for (auto& [pid, member] : members_) {
    const absl::Status scanned = Scan(member);
    if (member.is_root) TT_RETURN_IF_ERROR(scanned);
    Warn(member, scanned);
  }
  if (roots.size() > 1) WarnOfIdleRoots();
  return absl::OkStatus();
}

void Job::WarnOfIdleRoots() {
  for (const auto& [pid, member] : members_) {
    if (!member.is_root) continue;
    const std::vector<pid_t> family = WithDescendants({pid});
    const bool traced = std::any_of(family.begin(), family.end(), [&](pid_t relative) {
      const auto found = members_.find(relative);
      return found != members_.end() && found->second.image->traced();
    });
    if (!traced)
      context_.notices.Add(fmt::format("PID {} had no libtorch when the recording began.", pid));
  }
}

absl::Status Job::AdoptLaunched(pid_t pid) {
  TT_ASSIGN_OR_RETURN(Member * member, Add(pid));
  member->is_root = true;
  return context_.programs.Follow(pid, {});
}

void Job::Sweep(JobFinder& finder, std::optional<Nanos> unwatched_since) {
  std::vector<pid_t> known;
  for (const auto& [pid, member] : members_) known.push_back(pid);
  const Sighting sighting = finder.Look();
  // A fork or an exit is better learnt of from its event, which has the time.
  TakeLifecycleEvents();
  for (const pid_t pid : known) {
    if (!sighting.in_scope.contains(pid)) Drop(pid, KernelNow());
  }
  for (const pid_t pid : sighting.with_libtorch) {
    if (members_.contains(pid)) continue;
    const absl::StatusOr<Member*> added = Add(pid);
    if (!added.ok()) continue;
    Warn(**added, context_.programs.Follow(pid, {}));
    if (unwatched_since) {
      ScheduleScan(**added, *unwatched_since, 0);
    } else {
      Warn(**added, Scan(**added));
    }
  }
}

void Job::Drop(pid_t pid, Nanos time) {
  auto member = members_.extract(pid);
  if (!member) return;
  context_.programs.Unfollow(pid);
  EndImage(member.mapped(), time);
}

absl::StatusOr<Job::Member*> Job::Add(pid_t pid) {
  TT_ASSIGN_OR_RETURN(Process process, Process::Open(pid));
  const pid_t leader = process.pid();
  return &members_.try_emplace(leader, Member{std::move(process), NewImage()}).first->second;
}

absl::Status Job::FollowDescendants() {
  // A child may fork before it is followed, so look until a look finds nobody new. The probes
  // catch the children of those that are followed, so few rounds are needed.
  constexpr int kMaxRounds = 4;
  for (int round = 0; round < kMaxRounds; ++round) {
    std::vector<pid_t> known;
    for (const auto& [pid, member] : members_) known.push_back(pid);
    for (const pid_t pid : WithDescendants(known)) {
      if (members_.contains(pid) || !Add(pid).ok()) continue;
      TT_RETURN_IF_ERROR(context_.programs.Follow(pid, {}));
    }
    if (members_.size() == known.size()) break;
  }
  return absl::OkStatus();
}

void Job::Update() {
  TakeLifecycleEvents();
  const Nanos started = KernelNow();
  for (auto& [pid, member] : members_) {
    if (!member.scan_at || *member.scan_at > started) continue;
    Warn(member, Scan(member));
    if (KernelNow() - started > kScanningTime) break;
  }
  if (started - last_audit_ >= kSecond) Audit(started);
  for (auto& [pid, member] : members_) {
    const absl::Status tended = member.image->Tend(member.process);
    if (!tended.ok() && !member.process.HasExited()) Warn(member, tended);
  }
  PaceTracer();
  context_.inspector.Update();
}

void Job::TakeLifecycleEvents() {
  const Nanos started = KernelNow();
  context_.programs.lifecycle().Drain([&](std::string_view bytes) {
    const auto event = ValueAt<LifecycleEvent>(bytes, 0);
    On(event);
    return static_cast<Nanos>(event.time) <= started;
  });
}

void Job::On(const LifecycleEvent& event) {
  if (event.kind == kLifecycleWakeUp) return;
  if (event.kind == kLifecycleFork || event.kind == kLifecycleVfork) return OnFork(event);
  const auto time = static_cast<Nanos>(event.time);
  if (const auto gone = gone_forks_.extract(static_cast<pid_t>(event.pid))) {
    RecordMissedFork(gone.mapped(), time);
  }
  const auto found = members_.find(static_cast<pid_t>(event.pid));
  if (found == members_.end()) return;
  Member& member = found->second;
  if (event.kind == kLifecycleLibraryLoad) {
    // One that pauses is scanned then, unless it has blocked the signal.
    return ScheduleScan(member, time, member.pauses ? kSettlingTime : 0);
  }
  EndImage(member, time, event.kind == kLifecycleOutOfMemory);
  if (event.kind != kLifecycleExec) {
    members_.erase(found);
    return;
  }
  member.image = NewImage();
  member.shares_memory = false;
  member.command.clear();
  Publish(member);
  ScheduleScan(member, time, kSettlingTime);
}

void Job::OnFork(const LifecycleEvent& event) {
  const auto time = static_cast<Nanos>(event.time);
  const auto pid = static_cast<pid_t>(event.pid);
  if (members_.contains(pid)) return;  // Found in /proc already.
  const auto parent = members_.find(static_cast<pid_t>(event.parent));
  const bool has_ops = event.kind == kLifecycleFork && parent != members_.end() &&
                       (parent->second.image->traced() || parent->second.untraced_fork);
  std::optional<ProcessStart> start;
  if (has_ops) start = {.time = time, .pid = event.pid, .command = parent->second.command};
  const absl::StatusOr<Member*> added = Add(pid);
  if (!added.ok()) {
    // Its exit is further on in the ring.
    if (start) gone_forks_[pid] = *start;
    return;
  }
  Member& member = **added;
  member.shares_memory = event.kind == kLifecycleVfork;
  member.untraced_fork = start;
  if (start) member.command = start->command;
  ScheduleScan(member, time, has_ops ? 0 : kSettlingTime);
}

void Job::RecordMissedFork(ProcessStart start, Nanos end) {
  // With no source ever on, its whole life counts against the coverage.
  start.process = NewProcessId();
  context_.sink.Consume(start);
  context_.sink.Consume(ProcessEnd{end, start.process});
}

void Job::EndImage(Member& member, Nanos time, bool ran_out_of_memory) {
  if (member.untraced_fork) RecordMissedFork(*std::exchange(member.untraced_fork, {}), time);
  member.image->End(time, ran_out_of_memory);
  member.unwatched_since.reset();
  member.scan_at.reset();
}

void Job::Audit(Nanos now) {
  last_audit_ = now;
  // A process can exit just before it is followed, and then no event tells of it.
  std::vector<pid_t> exited;
  for (auto& [pid, member] : members_) {
    if (member.process.HasExited()) exited.push_back(pid);
    member.image->Refresh(now);
    // With no probe on the loader, new code shows only to a look.
    if (!context_.options.allows_uprobes() && member.image->can_gain_code())
      ScheduleScan(member, now, 0);
  }
  TakeLifecycleEvents();
  for (const pid_t pid : exited) {
    const auto found = members_.find(pid);
    if (found != members_.end() && found->second.process.HasExited()) Drop(pid, now);
  }

  context_.plans.DropUnused(now);

  const uint64_t lost = context_.programs.lost_lifecycle_events();
  if (std::exchange(lost_lifecycle_events_, lost) == lost) return;
  context_.notices.Add(
      "The job started processes faster than they could be followed. Some may be "
      "traced late, or not at all.");
  FollowDescendants().IgnoreError();
  for (auto& [pid, member] : members_) ScheduleScan(member, now, 0);
}

void Job::ScheduleScan(Member& member, Nanos since, Nanos delay) {
  member.unwatched_since = member.unwatched_since.value_or(since);
  member.scan_at = std::min(member.scan_at.value_or(since + delay), since + delay);
}

absl::Status Job::Scan(Member& member, bool is_paused) {
  member.scan_at.reset();
  const std::optional<Nanos> unwatched_since = std::exchange(member.unwatched_since, {});
  if (member.shares_memory) return absl::OkStatus();
  const absl::Status scanned = member.image->Scan(member.process, unwatched_since, is_paused);
  if (member.image->traced()) {
    ever_traced_ = true;
    member.untraced_fork.reset();
    if (member.command.empty()) member.command = member.process.Command();
    Publish(member);
  }
  // Attaching takes long enough for events to pile up.
  context_.pump.DrainThrough(KernelNow());
  return member.process.HasExited() ? absl::OkStatus() : scanned;
}

void Job::Warn(const Member& member, const absl::Status& scanned) {
  // A process that is exiting loses its files and its /proc entries before its pidfd says so.
  if (scanned.ok() || absl::IsNotFound(scanned)) return;
  context_.notices.Add(
      fmt::format("Process {} is not fully traced: {}.", member.process.pid(), CauseOf(scanned)));
}

bool Job::OnPause(pid_t pid) {
  TakeLifecycleEvents();
  const auto found = members_.find(pid);
  if (found == members_.end()) return false;
  Member& member = found->second;
  member.unwatched_since.reset();
  Warn(member, Scan(member, true));
  member.pauses = !member.image->fully_probed();
  Publish(member);
  return member.pauses;
}

void Job::Publish(const Member& member) const {
  const ProcessId id = member.image->traced() ? member.image->id() : ProcessId::kNone;
  context_.programs.UpdateFollowed(
      member.process.pid(),
      {.process = static_cast<uint32_t>(id), .hold_signal = member.pauses ? kHoldSignal : 0U});
}

void Job::End(Nanos time) {
  context_.pump.StopAt(time);
  for (auto& [pid, member] : members_) {
    if (GpuProbes* gpu = member.image->gpu()) gpu->Stop();
  }
  context_.inspector.Conclude(time);
  AwaitLastKernels(time + kTimeForLastKernels);
  while (!members_.empty()) Drop(members_.begin()->first, time);
}

void Job::AwaitLastKernels(Nanos deadline) {
  while (AnyGpu(&GpuProbes::is_collecting) && KernelNow() < deadline) {
    absl::SleepFor(absl::Milliseconds(5));
    context_.pump.DrainThrough(KernelNow());
  }
}

bool Job::IsGettingReady() const {
  return AnyGpu(&GpuProbes::is_starting) ||
         std::any_of(members_.begin(), members_.end(),
                     [](const auto& entry) { return entry.second.image->windows().is_filling(); });
}

void Job::PaceTracer() {
  static const double processors = std::thread::hardware_concurrency();
  const std::optional<double> budget = context_.options.budget;
  if (!budget) return;
  JobDemand& demand = context_.demand = {.processors = processors};
  for (const auto& [pid, member] : members_) {
    const Windows& windows = member.image->windows();
    demand.load += windows.load();
    if (member.image->has_pool()) demand.pool_load = std::max(demand.pool_load, windows.load());
    context_.inspector.SetRestPerCost(member.image->id(),
                                      windows.maps_often() ? RestPerFeltReading(*budget) : 0);
  }
  // Sampling alone is to cost next to nothing.
  const bool is_frugal = *budget < 0.01 || context_.options.is_agent;
  context_.inspector.SetRestPerCost(
      std::max<Nanos>(demand.RestPerReading(*budget), is_frugal ? 20 : 0));
  const Nanos before = std::exchange(own_time_, OwnCpuTime());
  if (before != 0 && demand.FillsMachineWithPool())
    context_.pacer.ChargeAll(Scaled(own_time_ - before, std::min(demand.load / processors, 1.0)));
}

ProcessId Job::NewProcessId() {
  // The probes find a process's Meter by its id.
  const auto shares_meter = [&](const auto& entry) {
    return static_cast<uint32_t>(entry.second.image->id()) % kMeters == last_process_id_ % kMeters;
  };
  do {
    ++last_process_id_;
  } while (last_process_id_ >= kMeters && members_.size() < kMeters &&
           std::any_of(members_.begin(), members_.end(), shares_meter));
  return static_cast<ProcessId>(last_process_id_);
}

bool Job::AnyGpu(bool (GpuProbes::*holds)() const) const {
  return std::any_of(members_.begin(), members_.end(), [&](const auto& entry) {
    const GpuProbes* gpu = entry.second.image->gpu();
    return gpu != nullptr && (gpu->*holds)() && !entry.second.process.HasExited();
  });
}

std::unique_ptr<ProbedImage> Job::NewImage() {
  return std::make_unique<ProbedImage>(context_, NewProcessId());
}

bool Job::IsOver() const {
  return std::none_of(members_.begin(), members_.end(), [](const auto& entry) {
    const Member& member = entry.second;
    return member.is_root || member.image->traced() || member.untraced_fork;
  });
}

bool Job::CanGainCode() const {
  return std::any_of(members_.begin(), members_.end(),
                     [](const auto& entry) { return entry.second.image->can_gain_code(); });
}

absl::Status Job::Unreadable() const {
  absl::Status first;
  for (const auto& [pid, member] : members_) first.Update(member.image->unreadable());
  return first;
}

std::vector<pid_t> Job::Survivors() const {
  std::vector<pid_t> survivors;
  for (const auto& [pid, member] : members_) {
    if (member.image->can_gain_code() && !member.process.HasExited()) survivors.push_back(pid);
  }
  return survivors;
}

std::vector<const Process*> Job::TracedProcesses() const {
  std::vector<const Process*> traced;
  for (const auto& [pid, member] : members_) {
    if (member.image->traced()) traced.push_back(&member.process);
  }
  return traced;
}

}  // namespace torchtrace
