#include "analysis/tensor_replay.h"

#include <algorithm>
#include <utility>

namespace torchtrace {
namespace {

// No machine has more in one storage, and sums of as many as may be alive cannot overflow.
constexpr uint64_t kMaxStorageBytes = uint64_t{1} << 41;
constexpr size_t kMaxLiveStorages = 4'000'000;

}  // namespace

void TensorReplay::Consume(const Record& record) {
  const auto end_all = [&](Nanos time) {
    while (!processes_.empty()) EndProcess(processes_.begin()->first, time);
  };
  // What ends a process must see its open ops.
  if (const auto* end = std::get_if<ProcessEnd>(&record)) EndProcess(end->process, end->time);
  ops_.Consume(record);
  std::visit(
      Overloaded{
          [&](const OpEnter& enter) { On(enter); },
          [&](const NodeMade& made) { On(made); },
          [&](const Storage& storage) { On(storage); },
          [&](const TensorAlloc& made) { On(made); },
          [&](const TensorFree& free) { On(free); },
          [&](const PoolExhausted& refusal) { On(refusal); },
          [&](const StorageGone& gone) { OnDeath(gone.time, gone.thread, gone.address); },
          [&](const Inputs& inputs) {
            for (const Argument& argument : inputs.arguments) {
              if (argument.kind == ArgumentKind::kTensor) used_sizes_.insert(BytesOf(argument));
            }
          },
          [&](const ProcessStart& start) { processes_.try_emplace(start.process, Process{start}); },
          [&](const SourceChange& change) { On(change); },
          [&](const Census& census) { On(census); },
          [&](const Loss& loss) {
            for (auto& [id, process] : processes_) EndAll(process, loss.time - loss.duration);
          },
          [&](const ThreadEnd& end) {
            if (Process* process = Find(end.thread.process)) process->threads.erase(end.thread.tid);
          },
          [&](const FileGap& gap) { end_all(gap.time); },
          [&](const CaptureEnd& end) { end_all(end.time); },
          [](const auto&) {},
      },
      record);
}

TensorReplay::Process* TensorReplay::Find(ProcessId id) {
  const auto found = processes_.find(id);
  return found != processes_.end() ? &found->second : nullptr;
}

void TensorReplay::On(const OpEnter& enter) {
  Process* process = Find(enter.thread.process);
  if (process == nullptr) return;
  const Place place = ops_.PlaceOf(enter.thread);
  if (place.phase != Phase::kBackward) process->last_outside_backward = tick_;
  Thread& thread = process->threads[enter.thread.tid];
  if (place.op == 0 || std::exchange(thread.op, place.op) == place.op) return;
  thread.born_in_op.clear();
  thread.op_phase = place.phase;
  thread.op_computes =
      place.phase == Phase::kPlain
          ? process->flow.Computes(ops_.definitions().Get(enter.inputs), thread.op_computes)
          : place.phase == Phase::kForward || place.phase == Phase::kBackward;
}

void TensorReplay::On(const NodeMade& made) {
  Process* process = Find(made.thread.process);
  if (process == nullptr) return;
  Thread& thread = process->threads[made.thread.tid];
  thread.op_computes = true;
  for (const uint64_t address : thread.born_in_op) {
    const auto life = process->live.find(address);
    if (life != process->live.end()) MarkComputed(*process, life->second);
  }
  thread.born_in_op.clear();
}

void TensorReplay::On(const TensorAlloc& made) {
  if (Process* process = Find(made.thread.process))
    OnPool(*process, made.pool, static_cast<int64_t>(made.bytes));
  On(Storage{made.time,
             made.thread,
             made.address,
             made.bytes,
             made.context,
             true,
             Origin::kAllocator,
             {},
             made.pool.device});
}

void TensorReplay::On(const TensorFree& free) {
  Process* process = Find(free.thread.process);
  if (process == nullptr) return;
  const auto change = static_cast<int64_t>(-free.bytes);
  OnPool(*process, free.pool, change);
  if (OnDeath(free.time, free.thread, free.address) || free.pool.device.is_cpu()) return;
  Report(*process, {.time = free.time,
                    .tid = free.thread.tid,
                    .address = free.address,
                    .change = change,
                    .device = free.pool.device});
}

void TensorReplay::On(const PoolExhausted& refusal) {
  Process* process = Find(refusal.thread.process);
  if (process == nullptr || refusal.pool.device.is_cpu()) return;
  OnPool(*process, refusal.pool, 0);
  Report(*process, {.time = refusal.time,
                    .device = refusal.pool.device,
                    .refused_bytes = refusal.bytes,
                    .context = ops_.PlaceOf(refusal.thread, refusal.context).context});
}

void TensorReplay::OnPool(Process& process, const Pool& pool, int64_t change) {
  if (pool.device.is_cpu()) return;
  DeviceTotals& totals = process.devices[pool.device];
  totals.pool = pool;
  if (std::optional<Moment> census = std::exchange(totals.held_back, std::nullopt)) {
    census->bytes =
        std::min(pool.allocated_bytes - static_cast<uint64_t>(change), kMaxStorageBytes);
    census->reserved_bytes = std::max(census->bytes, change > 0 ? 0 : pool.reserved_bytes);
    census->exact = process.is_counted && process.sees_allocations;
    Publish(process, *census);
  }
}

// The recorder ends the storages that it cannot vouch for across the edge.
void TensorReplay::On(const SourceChange& change) {
  Process* process = Find(change.process);
  if (process == nullptr || change.source != Source::kTensorAllocations) return;
  if (std::exchange(process->sees_allocations, change.on) == change.on) return;
  process->is_counted = false;
  for (auto& [device, totals] : process->devices) {
    totals.pool.reset();
    if (totals.held_back) Publish(*process, *std::exchange(totals.held_back, std::nullopt));
  }
}

void TensorReplay::On(const Census& census) {
  Process* process = Find(census.process);
  if (process == nullptr) return;
  process->is_counted = process->live.size() == census.storages;
  process->out_of_sight.clear();
  const bool is_blind = !process->sees_allocations;
  for (auto& [device, totals] : process->devices) {
    if (device.is_cpu() || totals.pool || is_blind) {
      Report(*process, {.time = census.time, .device = device, .is_between_windows = is_blind});
    } else if (!totals.held_back) {
      totals.held_back = {
          .tick = ++tick_, .time = census.time, .bytes = totals.listed_bytes, .device = device};
    }
  }
}

void TensorReplay::MarkComputed(Process& process, TensorLife& life) {
  process.flow.Remove(life.bytes, std::exchange(life.is_computed, true));
  process.flow.Add(life.bytes, true);
}

void TensorReplay::On(const Storage& storage) {
  Process* process = Find(storage.thread.process);
  if (process == nullptr) return;
  auto known = process->live.find(storage.address);
  if (known == process->live.end() || storage.is_new || known->second.bytes != storage.bytes) {
    if (known != process->live.end())
      End(*process, std::move(process->live.extract(known).mapped()), storage.time, std::nullopt);
    Add(*process, storage);
    known = process->live.find(storage.address);
  }
  if (known == process->live.end() || storage.facts == TensorFacts{}) return;
  TensorLife& life = known->second;
  TensorFacts facts = storage.facts;
  // What a model has let go of is still what it was.
  if (life.facts && facts.category == Category::kUnknown) {
    facts.category = life.facts->category;
    facts.name = life.facts->name;
    facts.module = life.facts->module;
  }
  if (facts.category == Category::kParameter) process->parameter_sizes.insert(life.bytes);
  if (facts.category != Category::kUnknown && facts.category != Category::kInput)
    MarkComputed(*process, life);
  if (!life.facts || *life.facts != facts) life.facts = std::make_shared<TensorFacts>(facts);
}

void TensorReplay::Add(Process& process, const Storage& storage) {
  constexpr size_t kMaxBornInOp = 4096;
  if (storage.bytes > kMaxStorageBytes || process.live.size() >= kMaxLiveStorages) {
    process.is_counted = false;
    return;
  }
  TensorLife life{.address = storage.address,
                  .bytes = storage.bytes,
                  .origin = storage.origin,
                  .device = storage.device,
                  .born = tick_ + 1,
                  .born_at = storage.time};
  const auto earlier = process.out_of_sight.extract(storage.address);
  if (earlier && !storage.is_new && earlier.mapped().bytes == storage.bytes) {
    life.born_at = earlier.mapped().born_at;
    life.birthplace = earlier.mapped().birthplace;
    life.is_computed = earlier.mapped().is_computed;
  }
  if (storage.is_new) {
    const Place place = ops_.PlaceOf(storage.thread, storage.context);
    Thread& thread = process.threads[storage.thread.tid];
    life.birthplace = place;
    life.is_computed = place.op != 0 ? thread.op_computes : place.phase == Phase::kForward;
    if (place.op != 0 && !life.is_computed && thread.born_in_op.size() < kMaxBornInOp)
      thread.born_in_op.push_back(storage.address);
  }
  process.devices[life.device].listed_bytes += life.bytes;
  process.flow.Add(life.bytes, life.is_computed);
  process.live.emplace(storage.address, std::move(life));
  if (!storage.is_new) return;
  Report(process, {.time = storage.time,
                   .tid = storage.thread.tid,
                   .address = storage.address,
                   .change = static_cast<int64_t>(storage.bytes),
                   .device = storage.device});
}

bool TensorReplay::OnDeath(Nanos time, ThreadId thread, uint64_t address) {
  Process* process = Find(thread.process);
  if (process == nullptr) return false;
  auto life = process->live.extract(address);
  if (!life) {
    process->out_of_sight.erase(address);
    return false;
  }
  if (thread.tid == 0 && !process->sees_allocations) {
    if (process->out_of_sight.size() < kMaxLiveStorages)
      process->out_of_sight[address] = life.mapped();
    End(*process, std::move(life.mapped()), time, std::nullopt);
    return true;
  }
  const Device device = life.mapped().device;
  const auto change = -static_cast<int64_t>(life.mapped().bytes);
  life.mapped().was_freed = true;
  Place place = ops_.PlaceOf(thread);
  // One that was too short-lived for a census belongs to the work around it. A free between ops has
  // no stack, so the op before tells what that is.
  if (!life.mapped().birthplace && !life.mapped().facts && place.phase == Phase::kPlain)
    place.phase = process->threads[thread.tid].op_phase;
  End(*process, std::move(life.mapped()), time, place);
  // A census reports its own changes as one.
  if (thread.tid != 0)
    Report(
        *process,
        {.time = time, .tid = thread.tid, .address = address, .change = change, .device = device});
  return true;
}

void TensorReplay::End(Process& process, TensorLife life, Nanos time,
                       const std::optional<Place>& place) {
  process.devices[life.device].listed_bytes -= life.bytes;
  process.flow.Remove(life.bytes, life.is_computed);
  life.died = tick_ + 1;
  life.died_at = time;
  life.category = CategoryOf(process, life, place);
  observer_.OnLife(process.start, life);
}

Category TensorReplay::CategoryOf(const Process& process, const TensorLife& life,
                                  const std::optional<Place>& place) const {
  Death death{.place = place,
              .size_was_used = !life.birthplace && life.facts && used_sizes_.contains(life.bytes)};
  if (life.birthplace && life.birthplace->phase == Phase::kOptimizer)
    death.phase_is_over = !ops_.IsInStep(life.birthplace->optimizer_step);
  // Where sight of it is lost in the middle of the pass, only its size tells a gradient.
  if (life.birthplace && life.birthplace->phase == Phase::kBackward) {
    death.phase_is_over =
        process.last_outside_backward >= life.born || process.parameter_sizes.contains(life.bytes);
  }
  return Categorize(life, death);
}

void TensorReplay::ForEachLive(ProcessId id,
                               absl::FunctionRef<void(const TensorLife&, Category)> visit) const {
  const auto process = processes_.find(id);
  if (process == processes_.end()) return;
  for (const auto& [address, life] : process->second.live)
    visit(life, CategoryOf(process->second, life, std::nullopt));
}

void TensorReplay::EndAll(Process& process, Nanos time) {
  // In order, so that a capture always gives the same output.
  std::vector<TensorLife> lives;
  lives.reserve(process.live.size());
  for (auto& [address, life] : std::exchange(process.live, {})) lives.push_back(std::move(life));
  std::sort(lives.begin(), lives.end(),
            [](const TensorLife& a, const TensorLife& b) { return a.address < b.address; });
  for (TensorLife& life : lives) End(process, std::move(life), time, std::nullopt);
  process.is_counted = false;
  for (auto& [device, totals] : process.devices) {
    totals.pool.reset();
    if (totals.held_back) Publish(process, *std::exchange(totals.held_back, std::nullopt));
  }
}

void TensorReplay::EndProcess(ProcessId id, Nanos time) {
  Process* process = Find(id);
  if (process == nullptr) return;
  for (auto& [device, totals] : process->devices) {
    if (totals.held_back) Publish(*process, *std::exchange(totals.held_back, std::nullopt));
    if (process->sees_allocations) Report(*process, {.time = time, .device = device});
  }
  EndAll(*process, time);
  processes_.erase(id);
}

void TensorReplay::Report(const Process& process, Moment moment) {
  moment.tick = ++tick_;
  const DeviceTotals& totals = process.devices.at(moment.device);
  moment.bytes =
      totals.pool ? std::min(totals.pool->allocated_bytes, kMaxStorageBytes) : totals.listed_bytes;
  moment.reserved_bytes = totals.pool ? totals.pool->reserved_bytes : 0;
  moment.exact =
      process.is_counted && process.sees_allocations && (moment.device.is_cpu() || totals.pool);
  Publish(process, moment);
}

void TensorReplay::Publish(const Process& process, const Moment& moment) {
  const StepList* steps = scope_.StepsOf(process.start.process);
  if (steps != nullptr && StepAt(*steps, moment.time) == nullptr) return;
  if (scope_.label.empty() || ops_.IsInCallOf(process.start.process, scope_.label))
    observer_.OnMoment(process.start, moment);
}

}  // namespace torchtrace
