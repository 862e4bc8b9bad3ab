#include "record/inspector.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <tuple>
#include <utility>

#include "record/kernel_clock.h"
#include "target/census.h"
#include "target/memory_limit.h"
#include "target/process_survey.h"

namespace torchtrace {
namespace {

// A reading costs the job nothing but the processor that it runs on. A short recording needs
// enough breakdowns to show a trend, and may use a third of one. A long one uses a twentieth.
constexpr Nanos kEarlyTime = 30 * kSecond;
constexpr Nanos kEarlyRestPerCost = 2;
constexpr Nanos kLaterRestPerCost = 20;
// A window that has been open for this long will most likely outlast a census.
constexpr Nanos kLastingWindow = 2 * kSecond;
// The table waits for the last readings.
constexpr Nanos kTimeToConclude = 750 * kMillisecond;

Nanos RestAfterCensus(Nanos cost) { return std::max(5 * kSecond, 40 * cost); }
Nanos RestAfterBreakdown(Nanos age) { return std::clamp(age / 30, kSecond, 30 * kSecond); }

template <typename Result>
bool IsDone(const std::future<Result>& result, Nanos wait) {
  return result.wait_for(std::chrono::nanoseconds(wait)) == std::future_status::ready;
}

void CountAsTensor(const LargeBlock& block, Breakdown& breakdown) {
  const auto move = [](ByPart<uint64_t>& parts, uint64_t bytes) {
    bytes = std::min(bytes, parts[Part::kHeap]);
    parts[Part::kHeap] -= bytes;
    parts[Part::kTensors] += bytes;
  };
  move(breakdown.pss, block.pss);
  move(breakdown.rss, block.rss);
}

}  // namespace

void Inspector::Watch(ProcessId process, const TargetInfo& target, Nanos first_due, Opener open) {
  watched_[process] = {target, first_due, std::move(open), {Plan{first_due}, Plan{first_due}}};
}

void Inspector::Describe(ProcessId process, const TargetInfo& target) {
  if (const auto found = watched_.find(process); found != watched_.end())
    found->second.target = target;
}

void Inspector::SetRestPerCost(ProcessId process, Nanos least) {
  if (const auto found = watched_.find(process); found != watched_.end())
    found->second.rest.least_per_cost = least;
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

std::optional<Nanos> Inspector::DueTime(ProcessId process, Kind kind, Nanos now) {
  const Watched& watched = watched_.at(process);
  const Plan& plan = watched.plans.at(kind);
  const StorageLedger& storages = translator_.Of(process).storages();
  if (plan.has_failed) return std::nullopt;
  if (kind == kCensus) {
    if (!watched.target.layout.has_ops) return std::nullopt;
    if (watched.open) return plan.due;
    // With no events to follow the tensors, each breakdown needs a census just before it.
    if (storages.is_blind()) {
      const Plan& breakdown = watched.plans[kBreakdown];
      if (breakdown.has_failed) return plan.due;
      return storages.is_complete() ? std::nullopt : std::optional(breakdown.due);
    }
    if (now < storages.sighted_since() + kLastingWindow) return std::nullopt;
    return storages.needs_census() ? std::min(plan.due, now) : plan.due;
  }
  // Until a census, tensors would be taken for other memory.
  const bool knows_tensors =
      storages.is_complete() || !watched.target.layout.has_ops || watched.plans[kCensus].has_failed;
  return knows_tensors && !watched.open ? std::optional(plan.due) : std::nullopt;
}

void Inspector::Update() {
  if (running_ && IsDone(running_->result, 0)) Finish(std::nullopt);
  if (running_) return;
  const Nanos now = KernelNow();
  std::optional<std::tuple<Nanos, ProcessId, Kind>> next;
  for (auto& [process, watched] : watched_) {
    for (Plan& plan : watched.plans)
      plan.has_failed &= !retry_after_ || now - plan.failed_at < *retry_after_;
    const bool is_resting =
        rest_.LastsAt(now, usual_rest_per_cost_) || watched.rest.LastsAt(now, 0);
    // A census and its breakdown go together.
    if (is_resting && !watched.open && unrested_work_ == 0) continue;
    for (const Kind kind : {kCensus, kBreakdown}) {
      const std::optional<Nanos> due = DueTime(process, kind, now);
      if (due && *due <= now && (!next || *due < std::get<Nanos>(*next)))
        next = {*due, process, kind};
    }
  }
  if (next) Start(std::get<ProcessId>(*next), std::get<Kind>(*next), now + kLongestCensus);
}

Inspector::Reading Inspector::PrepareCensus(ProcessId process) {
  translator_.Of(process).storages().BeginCensus();
  return
      [this, process, target = watched_.at(process).target](
          AddressSpace& space, HeapScan::StopCondition should_stop) -> absl::StatusOr<Recording> {
        TT_ASSIGN_OR_RETURN(TensorCensus census, TakeCensus(space, target, should_stop));
        return [this, process, found = std::move(census)](Nanos time) {
          translator_.Of(process).storages().Reconcile(time, found);
        };
      };
}

Inspector::Reading Inspector::PrepareBreakdown(ProcessId process) {
  ProcessTranslator& translator = translator_.Of(process);
  translator.storages().BeginRace();
  const auto listing =
      std::make_shared<ResidentLedger::Listing>(translator.host().resident().List());
  BreakdownRequest request{translator.storages().Ranges(), {listing->pages, listing->regions}};
  return
      [this, process, listing, target = watched_.at(process).target, asked = std::move(request)](
          AddressSpace& space, HeapScan::StopCondition should_stop) -> absl::StatusOr<Recording> {
        TT_ASSIGN_OR_RETURN(MeasuredBreakdown measured,
                            MeasureBreakdown(space, target, asked, should_stop));
        HostMemory host{.process = process,
                        .breakdown = measured.breakdown,
                        .limit = MemoryLimits::Of(target.pid).Tightest(),
                        .stacks = ResidentLedger::SharesOf(*listing, measured)};
        return [this, record = std::move(host),
                blocks = std::move(measured.large_blocks)](Nanos time) mutable {
          const StorageLedger& storages = translator_.Of(record.process).storages();
          if (!storages.is_racing()) return;  // Events were lost, so tensors may have been missed.
          for (const LargeBlock& block : blocks) {
            if (storages.RacedAt(block.address)) CountAsTensor(block, record.breakdown);
          }
          record.time = time;
          sink_.Consume(record);
        };
      };
}

void Inspector::Start(ProcessId process, Kind kind, Nanos deadline) {
  pump_.DrainThrough(KernelNow());
  auto limit = std::make_shared<std::atomic<Nanos>>(deadline);
  auto read = [pid = watched_.at(process).target.pid, limit,
               reading = kind == kCensus ? PrepareCensus(process) : PrepareBreakdown(process)] {
    absl::StatusOr<AddressSpace> space = AddressSpace::Open(pid);
    absl::StatusOr<Recording> recording =
        space.ok() ? reading(*space, [&] { return KernelNow() > *limit; }) : space.status();
    return std::pair(std::move(recording), OwnCpuTime());
  };
  running_ = {process, kind, KernelNow(), limit, std::async(std::launch::async, std::move(read))};
}

void Inspector::Finish(std::optional<Nanos> end) {
  if (!running_) return;
  Running done = *std::exchange(running_, std::nullopt);
  // On a busy machine a reading takes far longer than it works, and only the work calls for rest.
  const auto [recording, work] = done.result.get();
  const Nanos now = KernelNow();
  pump_.DrainThrough(now);
  Watched& watched = watched_.at(done.process);
  Plan& plan = watched.plans.at(done.kind);
  StorageLedger& storages = translator_.Of(done.process).storages();
  const Nanos age = now - watched.since;
  plan.cost = now - done.started;
  plan.due = now + (done.kind == kCensus ? RestAfterCensus(work) : RestAfterBreakdown(age));
  if (watched.open) {
    std::exchange(watched.open, nullptr)(end.value_or(now));
  } else if (unrested_work_ += work; done.kind != kCensus || !storages.is_blind()) {
    rest_.since = watched.rest.since = now;
    rest_.work = watched.rest.work = std::exchange(unrested_work_, 0);
    usual_rest_per_cost_ = age < kEarlyTime ? kEarlyRestPerCost : kLaterRestPerCost;
  }

  const absl::Status& status = recording.status();
  if (status.ok()) (*recording)(end.value_or(now));
  storages.EndRace();
  if (done.kind == kBreakdown) storages.Expire();
  if (absl::IsUnavailable(status)) plan.due = now + kSecond;
  // A process that is starting or exiting is no failure, and nor is running out of time at the end.
  if (status.ok() || end || absl::IsUnavailable(status) || absl::IsNotFound(status)) return;
  plan.has_failed = true;
  plan.failed_at = now;
  notices_.Add(fmt::format(
      "{}: {}.",
      done.kind == kCensus
          ? "There is no census, so tensors have no names and older ones are not counted"
          : "There is no breakdown of resident memory",
      CauseOf(status)));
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
    const bool is_blind = translator_.Of(process).storages().is_blind();
    for (const Kind kind :
         is_blind ? std::array{kCensus, kBreakdown} : std::array{kBreakdown, kCensus}) {
      if (watched.open || !DueTime(process, kind, end) ||
          KernelNow() + watched.plans.at(kind).cost > deadline ||
          (kind == kCensus && !translator_.Of(process).storages().has_changed()))
        continue;
      Start(process, kind, deadline);
      finish();
    }
  }
}

}  // namespace torchtrace
