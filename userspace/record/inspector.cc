#include "record/inspector.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "record/kernel_clock.h"
#include "target/census.h"

namespace torchtrace {
namespace {

// A census costs the job nothing but the processor that it runs on. One process's take about a
// twentieth of that, and all together at most a fifth.
constexpr Nanos kRestPerCost = 20;
constexpr Nanos kSharedRestPerCost = 4;
constexpr Nanos kShortestRest = 2 * kSecond;
// The table waits for the last ones.
constexpr Nanos kTimeToConclude = 700 * kMillisecond;

template <typename Result>
bool IsDone(const std::future<Result>& result, Nanos wait) {
  return result.wait_for(std::chrono::nanoseconds(wait)) == std::future_status::ready;
}

}  // namespace

void Inspector::Watch(ProcessId process, const TargetInfo& target, Nanos first_due, Opener open) {
  watched_[process] = {target, first_due, std::move(open)};
}

void Inspector::Describe(ProcessId process, const TargetInfo& target) {
  if (const auto found = watched_.find(process); found != watched_.end())
    found->second.target = target;
}

void Inspector::Forget(ProcessId process) {
  if (running_ && running_->process == process) Cancel();
  watched_.erase(process);
}

void Inspector::Cancel() {
  if (running_) *running_->deadline = 0;
  running_.reset();
}

bool Inspector::is_opening() const {
  return std::any_of(watched_.begin(), watched_.end(),
                     [](const auto& entry) { return entry.second.open != nullptr; });
}

void Inspector::Update() {
  if (running_ && IsDone(running_->result, 0)) Finish(std::nullopt);
  if (running_) return;
  const Nanos now = KernelNow();
  std::optional<std::pair<Nanos, ProcessId>> next;
  for (const auto& [process, watched] : watched_) {
    if (watched.has_failed || (!watched.open && now < rest_until_)) continue;
    const Nanos due =
        translator_.LedgerOf(process).needs_census() ? std::min(watched.due, now) : watched.due;
    if (due <= now && (!next || due < next->first)) next = {due, process};
  }
  if (next) Start(next->second, now + kLongestCensus);
}

void Inspector::Start(ProcessId process, Nanos deadline) {
  pump_.DrainThrough(KernelNow());
  translator_.LedgerOf(process).BeginCensus();
  auto limit = std::make_shared<std::atomic<Nanos>>(deadline);
  const auto take = [target = watched_.at(process).target,
                     limit]() -> absl::StatusOr<TensorCensus> {
    TT_ASSIGN_OR_RETURN(AddressSpace space, AddressSpace::Open(target.pid));
    return TakeCensus(space, target, [&] { return KernelNow() > *limit; });
  };
  running_ = {process, KernelNow(), limit, std::async(std::launch::async, take)};
}

void Inspector::Finish(std::optional<Nanos> end) {
  if (!running_) return;
  Running done = *std::exchange(running_, std::nullopt);
  const absl::StatusOr<TensorCensus> census = done.result.get();
  const Nanos now = KernelNow();
  pump_.DrainThrough(now);
  Watched& watched = watched_.at(done.process);
  watched.cost = now - done.started;
  watched.due = now + std::max(kShortestRest, kRestPerCost * watched.cost);
  rest_until_ = now + kSharedRestPerCost * watched.cost;
  if (watched.open) std::exchange(watched.open, nullptr)(end.value_or(now));

  StorageLedger& ledger = translator_.LedgerOf(done.process);
  if (census.ok()) {
    ledger.Reconcile(end.value_or(now), *census);
    return;
  }
  ledger.AbandonCensus();
  // A process that is starting or exiting is no failure, and nor is running out of time at the end.
  if (end || absl::IsUnavailable(census.status()) || absl::IsNotFound(census.status())) return;
  watched.has_failed = true;
  notices_.Add(fmt::format(
      "There is no census, so tensors have no names and older ones are not counted: {}.",
      CauseOf(census.status())));
}

void Inspector::Conclude(Nanos end) {
  constexpr Nanos kDrainInterval = 10 * kMillisecond;
  const Nanos deadline = KernelNow() + kTimeToConclude;
  const auto finish = [&] {
    while (running_ && !IsDone(running_->result, kDrainInterval)) pump_.DrainThrough(KernelNow());
    Finish(end);
  };
  if (running_) *running_->deadline = deadline;
  finish();
  for (const auto& [process, watched] : watched_) {
    if (watched.has_failed || watched.open || KernelNow() + watched.cost > deadline ||
        !translator_.LedgerOf(process).has_changed())
      continue;
    Start(process, deadline);
    finish();
  }
}

}  // namespace torchtrace
