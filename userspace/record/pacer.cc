#include "record/pacer.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include "record/kernel_clock.h"

namespace torchtrace {
namespace {

Nanos Load(const __u64& shared) {
  return static_cast<Nanos>(__atomic_load_n(&shared, __ATOMIC_RELAXED));
}

void Store(__u64& shared, Nanos value) { __atomic_store_n(&shared, value, __ATOMIC_SEQ_CST); }

}  // namespace

Pacer::Pacer(std::optional<double> budget, Nanos span, const ProbePrograms& programs,
             LinkCloser& closer)
    : programs_(programs), closer_(closer) {
  if (!budget) return;
  governor_.emplace(*budget, span);
  watcher_ = std::thread([this] { Watch(); });
}

Pacer::~Pacer() {
  {
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
  }
  changed_.notify_one();
  if (watcher_.joinable()) watcher_.join();
}

void Pacer::Add(ProcessId process) {
  const std::lock_guard lock(mutex_);
  programs_.MeterOf(process) = {.closed_at = static_cast<uint64_t>(KernelNow())};
  windows_[process];
}

void Pacer::Remove(ProcessId process) {
  const std::lock_guard lock(mutex_);
  auto window = windows_.extract(process);
  if (window && window.mapped()) CloseAll(*std::move(window.mapped()));
  if (governor_) governor_->Remove(process);
}

bool Pacer::MayOpen(ProcessId process, Nanos cost) {
  const std::lock_guard lock(mutex_);
  return !governor_ || governor_->MayOpen(process, KernelNow(), cost);
}

bool Pacer::Spend(ProcessId process, Nanos cost, bool optional) {
  const std::lock_guard lock(mutex_);
  return !governor_ || governor_->Spend(process, KernelNow(), cost, optional);
}

void Pacer::ChargeAll(Nanos cost) {
  const std::lock_guard lock(mutex_);
  if (governor_) governor_->ChargeAll(KernelNow(), cost);
}

void Pacer::SetStepCost(ProcessId process, StepCost cost) {
  const std::lock_guard lock(mutex_);
  if (governor_) governor_->SetStepCost(process, cost);
}

Nanos Pacer::TakeSpent(ProcessId process) {
  const std::lock_guard lock(mutex_);
  if (!governor_) return 0;
  Check(process, windows_.at(process), KernelNow());
  return governor_->TakeSpent(process);
}

void Pacer::Open(ProcessId process, LinkGroups links, Nanos cost) {
  {
    const std::lock_guard lock(mutex_);
    Window& window = windows_.at(process);
    if (governor_) {
      Check(process, window, KernelNow());
      governor_->OnOpened(process, KernelNow(), cost);
    }
    window = std::move(links);
    Meter& meter = programs_.MeterOf(process);
    meter.closes_at_beat = 0;
    Store(meter.closed_at, 0);
  }
  changed_.notify_one();
}

void Pacer::Keep(ProcessId process, LinkGroups links) {
  const std::lock_guard lock(mutex_);
  Window& window = windows_.at(process);
  if (!window) return CloseAll(std::move(links));
  for (auto& [group, more] : links)
    std::move(more.begin(), more.end(), std::back_inserter((*window)[group]));
}

void Pacer::Close(ProcessId process, LinkGroup group) {
  const std::lock_guard lock(mutex_);
  if (Window& window = windows_.at(process)) closer_.Close(std::exchange((*window)[group], {}));
}

std::optional<Nanos> Pacer::ClosedAt(ProcessId process) {
  const std::lock_guard lock(mutex_);
  if (windows_.at(process)) return std::nullopt;
  return Load(programs_.MeterOf(process).closed_at);
}

void Pacer::Watch() {
  // On a crowded machine it must not wait its turn. It works for microseconds at a time.
  const sched_param lowest_realtime{.sched_priority = 1};
  sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &lowest_realtime);
  std::unique_lock lock(mutex_);
  while (!is_ending_) {
    const Nanos now = KernelNow();
    Nanos rest = governor_->TimeToNextReading(now);
    for (auto& [process, window] : windows_) {
      Check(process, window, now);
      if (window && programs_.MeterOf(process).closes_at_beat != 0) rest = kMillisecond;
    }
    changed_.wait_for(lock, std::chrono::nanoseconds(rest));
  }
}

void Pacer::Check(ProcessId process, Window& window, Nanos now) {
  Meter& meter = programs_.MeterOf(process);
  const Governor::Verdict verdict =
      governor_->Charge(process, now,
                        {.probes = Load(meter.cost),
                         .sampling = Load(meter.sampling) + Load(meter.beat_cost),
                         .beats = static_cast<uint64_t>(Load(meter.beats)),
                         .running = Load(meter.running),
                         .runnable = Load(meter.runnable)});
  if (!window) return;
  meter.closes_at_beat = verdict == Governor::Verdict::kCloseAtBeat ? 1 : 0;
  if (Load(meter.closed_at) == 0) {
    if (verdict != Governor::Verdict::kClose) return;
    Store(meter.closed_at, KernelNow());
  }
  CloseAll(*std::exchange(window, std::nullopt));
  governor_->OnClosed(process, now);
}

void Pacer::CloseAll(LinkGroups groups) {
  while (!groups.empty()) closer_.Close(std::move(groups.extract(groups.begin()).mapped()));
}

}  // namespace torchtrace
