#include "analysis/replay.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/category.h"
#include "analysis/flops.h"
#include "base/saturating.h"

namespace torchtrace {
namespace {

// The slowdown of a thread that spent `in_probes` of `traced` in probes.
double Slowdown(double in_probes, double traced) {
  // The probe cost is itself a measurement, so it can come out above the time that there was.
  constexpr double kLeastUsefulShare = 0.05;
  return traced > 0 ? in_probes / std::max(traced - in_probes, traced * kLeastUsefulShare) : 0;
}

}  // namespace

double Coverage::TracedShare() const {
  const double whole = static_cast<double>(time.traced) + static_cast<double>(time.untraced);
  return whole > 0 ? static_cast<double>(time.traced) / whole : 0;
}

void Replay::Consume(const Record& record) {
  std::visit(
      [&](const auto& typed) {
        if constexpr (kIsDefinition<std::decay_t<decltype(typed)>>) {
          definitions_.Add(record);
        } else {
          this->On(typed);
        }
      },
      record);
}

void Replay::OnCall(const Call& call, Callers callers) {
  step_finder_.OnCall(call, callers);
  const bool in_scope = IsInScope(call.enter, callers, call.end());
  if (in_scope) observer_.OnCall(call, callers);
  if (in_scope && call.whole)
    coverage_.probe_time = SaturatingAdd(coverage_.probe_time, call.probe_time);
  if (coverage_.info.budget && call.enter.kind != OpKind::kLabel) {
    Process& process = processes_.at(call.enter.thread.process);
    if (process.steps == nullptr || IsWithinSteps(*process.steps, call.enter.time, call.end()))
      process.extrapolation.OnOpTime(call.self.time);
  }
  if (has_gpu_calls_)
    processes_.at(call.enter.thread.process).launches.OnCall(call, callers.size(), in_scope);
}

bool Replay::IsInScope(const OpEnter& enter, Callers callers, Nanos end) const {
  const StepList* steps = scope_.StepsOf(enter.thread.process);
  return (steps == nullptr || IsWithinSteps(*steps, enter.time, end)) &&
         (scope_.label.empty() || IsUnderLabel(enter, callers));
}

void Replay::OnOutsideOps(ThreadId thread, const Usage& usage) {
  if (scope_.label.empty()) observer_.OnOutsideOps(thread, usage);
}

bool Replay::IsUnderLabel(const OpEnter& enter, Callers callers) const {
  const auto is_label = [&](const OpEnter& op) {
    return definitions_.TextOf(op.name) == scope_.label;
  };
  return is_label(enter) || std::ranges::any_of(callers, is_label) ||
         std::ranges::any_of(CallersOfBackward(callers.empty() ? enter : callers[0]), is_label);
}

// No probe sees the call of backward, so its thread is taken to be that of the last forward pass.
Callers Replay::CallersOfBackward(const OpEnter& outermost) const {
  if (!has_gpu_calls_ || outermost.kind != OpKind::kBackward) return {};
  const Thread& engine = threads_.at(outermost.thread);
  const auto caller = threads_.find(ThreadId{outermost.thread.process, engine.process.forward_tid});
  return engine.runs_forward || caller == threads_.end() ? Callers()
                                                         : caller->second.calls.callers();
}

void Replay::On(const NodeMade& made) {
  Thread* thread = Hit(made.thread);
  if (thread == nullptr) return;
  thread->calls.ChargeProbe();
  const Callers calls = thread->calls.callers();
  if (calls.empty() || calls[0].kind == OpKind::kBackward) return;  // As a checkpoint's are.
  thread->runs_forward = true;
  thread->process.forward_tid = made.thread.tid;
}

uint64_t Replay::FlopsOf(const OpEnter& enter) {
  if (enter.inputs == InputsId::kNone) return 0;
  const auto [entry, is_new] = flops_.try_emplace({enter.name, enter.inputs});
  if (is_new)
    entry->second =
        CountFlops(definitions_.TextOf(enter.name), definitions_.Get(enter.inputs).arguments);
  return entry->second;
}

void Replay::On(const CaptureInfo& info) {
  coverage_.info = info;
  coverage_.info.probe_cost = std::min(info.probe_cost, kMillisecond);
  step_finder_.OnCaptureInfo(info);
}

Coverage Replay::coverage() const {
  Coverage coverage = coverage_;
  coverage.overhead = coverage.info.budget ? most_spent_share_
                                           : Slowdown(static_cast<double>(most_probe_time_),
                                                      static_cast<double>(longest_traced_));
  if (coverage.missed_processes > 0) {
    coverage.warnings.insert(
        FormatCountOf(coverage.missed_processes, "forked process", "forked processes") +
        " ended or called exec before probes were in. Any ops there are missing.");
  }
  if (const uint64_t unanswered = coverage.launches.unanswered()) {
    coverage.warnings.insert(fmt::format(
        "{} of {} have no kernel record, so the CUDA times lack them. {}", FormatCount(unanswered),
        FormatCountOf(coverage.launches.launches, "launch", "launches"),
        coverage.dropped_gpu_work > 0 || coverage.has_gaps
            ? "Records were lost."
            : "Another CUPTI client, such as torch.profiler, may have taken the records. Or the "
              "launches came before the shim collected, or just before the job was killed."));
  }
  if (coverage.dropped_gpu_work > 0) {
    coverage.warnings.insert(
        fmt::format("CUPTI or the shim dropped {} of the GPU's work, so CUDA times are too low and "
                    "idle time is too high.",
                    FormatCountOf(coverage.dropped_gpu_work, "record")));
  }
  for (const auto& [id, summary] : summaries_) coverage.processes.push_back(summary);
  return coverage;
}

void Replay::On(const ProcessStart& start) {
  const StepList* steps = scope_.StepsOf(start.process);
  const Process process{start, ProcessClock(start.time, steps), steps, Launches(observer_)};
  if (!processes_.try_emplace(start.process, process).second) return;
  observer_.OnProcess(start);
  if (first_start_ < 0 || start.time < first_start_) first_start_ = start.time;
  if (summaries_.contains(start.process)) return;
  ++coverage_.process_count;
  if (summaries_.size() < kMaxListedProcesses)
    summaries_[start.process] = {start.pid, start.command};
}

void Replay::On(const ProcessEnd& end) {
  const auto found = processes_.find(end.process);
  if (found == processes_.end()) return;
  std::vector<ThreadId> threads;
  for (const auto& [id, thread] : threads_) {
    if (id.process == end.process) threads.push_back(id);
  }
  Process& process = found->second;
  // First, so that the order in which the threads end cannot change the split.
  process.clock.SetTracing(end.time, false);
  for (const ThreadId thread : threads) On(ThreadEnd{end.time, thread});

  const Scaling scaling = process.extrapolation.Result();
  observer_.OnSteps(end.process, step_finder_.OnProcessEnd(end.process, scaling));
  observer_.OnScaling(end.process, scaling, process.clock.split());
  coverage_.is_estimated |= scaling.method != Scaling::Method::kExact;
  coverage_.traced_steps = std::max(coverage_.traced_steps, scaling.traced_steps);
  // The budget is for any three seconds, so a shorter life is measured against that.
  const Nanos life = end.time - process.start.time;
  most_spent_share_ = std::max(
      most_spent_share_,
      Slowdown(static_cast<double>(process.spent),
               static_cast<double>(process.start.time > first_start_ ? std::max(life, 3 * kSecond)
                                                                     : life)));
  observer_.OnProcessEnd(end);
  if (process.has_gpu_times) {
    coverage_.launches.launches += process.launches.counts().launches;
    coverage_.launches.answered += process.launches.counts().answered;
  }

  const TimeSplit& split = process.clock.split();
  coverage_.time += split;
  coverage_.duration = std::max(coverage_.duration, end.time - first_start_);
  coverage_.end = std::max(coverage_.end, end.time);
  longest_traced_ = std::max(longest_traced_, end.time - process.start.time - split.untraced);
  // The probes may have gone in just as it exited.
  if (process.first_traced > end.time && scaling.method == Scaling::Method::kExact &&
      coverage_.info.budget != 0U)
    ++coverage_.missed_processes;
  if (const auto summary = summaries_.find(end.process); summary != summaries_.end()) {
    summary->second.time += split;
  }
  processes_.erase(found);
}

void Replay::On(const ThreadEnd& end) {
  const auto found = threads_.find(end.thread);
  if (found == threads_.end()) return;
  Thread& thread = found->second;
  if (thread.calls.in_op()) thread.process.clock.ThreadLeftOps(end.time);
  thread.calls.Cut(end.time, end.time);
  thread.process.launches.OnThreadEnd(end.thread.tid);
  most_probe_time_ = std::max(most_probe_time_, thread.probe_time);
  last_thread_ = {};
  threads_.erase(found);
}

void Replay::On(const SourceChange& change) {
  const auto process = processes_.find(change.process);
  if (process == processes_.end()) return;
  observer_.OnSource(change);
  if (change.source == Source::kGpuWork) {
    coverage_.has_shim = true;
    coverage_.has_gpu_times |= process->second.has_gpu_times |= change.on;
  }
  if (change.source == Source::kBeats) process->second.extrapolation.OnBeatsStopped();
  if (change.source != Source::kOps) return;
  SetTracing(process->second, change.time, change.on);
  if (coverage_.info.budget) process->second.extrapolation.OnWindow(change.on);
}

void Replay::SetTracing(Process& process, Nanos time, bool on) {
  process.clock.SetTracing(time, on);
  if (on) process.first_traced = std::min(process.first_traced, time);
  if (!on) step_finder_.OnGap(process.start.process);
  for (auto& [id, thread] : threads_) {
    if (&thread.process == &process) thread.calls.Cut(time, time);
  }
}

void Replay::On(const Sample& whole) {
  constexpr Nanos kLongestSample = 1'000'000 * kSecond;
  const auto found = processes_.find(whole.thread.process);
  if (found == processes_.end() || whole.duration() > kLongestSample) return;
  Process& process = found->second;
  ++coverage_.samples;
  const StackFacts& facts = stack_facts_.Of(whole.stack);
  const bool has_windows = coverage_.info.budget.has_value();
  if (has_windows) process.extrapolation.OnSample(whole, !facts.ops.empty() && !whole.is_in_pool);
  const auto is_the_label = [&](NameId name) { return definitions_.TextOf(name) == scope_.label; };
  if (!scope_.label.empty() &&
      std::none_of(facts.labels.begin(), facts.labels.end(), is_the_label) &&
      std::none_of(facts.ops.begin(), facts.ops.end(), is_the_label))
    return;
  Sample sample = whole;
  if (process.steps != nullptr) {
    const Nanos within = TimeInSteps(*process.steps, sample.time - sample.duration(), sample.time);
    if (within == 0) return;
    const double share = static_cast<double>(within) / static_cast<double>(sample.duration());
    for (Nanos* time : {&sample.running, &sample.queued, &sample.throttled, &sample.blocked})
      *time = Scaled(*time, share);
  }
  observer_.OnSample(sample, facts, !has_windows || process.extrapolation.is_in_window());
}

void Replay::On(const Beat& beat) {
  const auto process = processes_.find(beat.thread.process);
  if (process == processes_.end() || !coverage_.info.budget) return;
  const auto thread = threads_.find(beat.thread);
  const auto [stretch, step] = process->second.extrapolation.OnBeat(
      beat, thread != threads_.end() ? thread->second.calls.callers().size() : 0);
  step_finder_.OnBeat(beat, step);
  observer_.OnStretch(beat.thread.process, beat.time, stretch);
}

void Replay::On(const Spending& spending) {
  if (const auto process = processes_.find(spending.process); process != processes_.end())
    process->second.spent = SaturatingAdd(process->second.spent, spending.cost);
}

void Replay::On(const OpEnter& enter) {
  Thread* thread = Hit(enter.thread, enter.reading * kReadingUnit);
  if (thread == nullptr) return;
  if (!thread->calls.in_op()) thread->process.clock.ThreadEnteredOps(enter.time);
  step_finder_.OnEnter(enter, thread->calls.callers());
  thread->calls.Enter(enter, FlopsOf(enter));
  if (!IsGpuCall(enter.kind) || enter.resumed) return;
  has_gpu_calls_ = true;
  const Callers calls = thread->calls.callers();
  if (calls.back().id != enter.id) return;  // It lies too deep.
  thread->process.launches.OnEnter(CallersOfBackward(calls[0]), calls,
                                   IsInScope(enter, calls, enter.time));
  if (IsLaunch(enter.kind) && (calls.size() == 1 || !IsGpuCall(calls[calls.size() - 2].kind)))
    thread->calls.Charge({.gpu = {.launches = 1}});
}

// A copy to pageable memory waits for the stream by itself, and leaves nothing for the sync that
// PyTorch makes after it. So a copy and then a sync in one op are one wait.
void Replay::OnGpuCallEnding(Thread& thread, Nanos time) {
  const Callers calls = thread.calls.callers();
  const OpEnter& call = calls.back();
  const OpEnter* op = calls.size() > 1 && calls[calls.size() - 2].context == call.context
                          ? &calls[calls.size() - 2]
                          : nullptr;
  const auto [copying_op, copy_time] = std::exchange(thread.last_transfer, {});
  Nanos wait = std::max<Nanos>(time - call.time, 0);
  const std::string& name = definitions_.TextOf(call.name);
  if (call.kind == OpKind::kGpuTransfer && name.ends_with("Async")) {
    if (op != nullptr) thread.last_transfer = {op->id, wait};
    return;
  }
  if (call.kind != OpKind::kGpuWait && name.find("Memcpy") == std::string::npos) return;
  thread.calls.Charge({.gpu = {.wait = wait}});
  if (op != nullptr && op->id == copying_op) {
    thread.calls.ChargeCaller({.gpu = {.wait = copy_time}});
    wait += copy_time;
  }
  if (IsInScope(call, calls, time)) observer_.OnGpuWait(calls, time, wait);
}

void Replay::On(const GpuWork& work) {
  const auto process = processes_.find(work.process);
  // A kind from a later version is skipped, as a record would be.
  if (process == processes_.end() || work.kind > WorkKind::kSync) return;
  const StepList* steps = process->second.steps;
  process->second.launches.OnWork(
      work, scope_.label.empty() && (steps == nullptr || StepAt(*steps, work.start) != nullptr));
}

void Replay::On(const GpuWorkDropped& dropped) {
  coverage_.dropped_gpu_work = SaturatingAdd(coverage_.dropped_gpu_work, dropped.count);
}

void Replay::On(const OpExit& exit) {
  Thread* thread = Hit(exit.thread);
  if (thread == nullptr || !thread->calls.in_op()) return;
  if (IsGpuCall(thread->calls.callers().back().kind)) OnGpuCallEnding(*thread, exit.time);
  thread->calls.Exit(exit);
  if (!thread->calls.in_op()) thread->process.clock.ThreadLeftOps(exit.time);
}

void Replay::On(const OrphanExit& exit) {
  Thread* thread = Hit(exit.thread);
  if (thread == nullptr) return;
  thread->calls.ExitOrphan(exit);
  thread->process.clock.ThreadWasInOpsUntil(exit.time);
}

void Replay::On(const TensorAlloc& alloc) {
  Charge(alloc.thread, alloc.time,
         alloc.pool.device.is_cpu() ? Usage{.allocated_bytes = alloc.bytes}
                                    : Usage{.gpu = {.allocated_bytes = alloc.bytes}});
}

void Replay::On(const TensorFree& free) {
  Charge(free.thread, free.time,
         free.pool.device.is_cpu() ? Usage{.freed_bytes = free.bytes}
                                   : Usage{.gpu = {.freed_bytes = free.bytes}});
}

void Replay::Charge(ThreadId id, Nanos time, const Usage& bytes) {
  Thread* thread = Hit(id);
  if (thread == nullptr) return;
  thread->calls.ChargeProbe();
  const StepList* steps = thread->process.steps;
  if (steps != nullptr && !IsWithinSteps(*steps, time, time)) return;
  thread->calls.Charge(bytes);
  if (bytes == Usage{}) ++coverage_.unsized_frees;
}

void Replay::On(const OutOfMemory& kill) {
  const auto process = processes_.find(kill.process);
  if (process == processes_.end()) return;
  coverage_.warnings.insert(fmt::format(
      "PID {} was killed for want of memory. `torchtrace memory` on the capture says why.",
      process->second.start.pid));
}

void Replay::On(const PoolExhausted& refusal) {
  const auto process = processes_.find(refusal.thread.process);
  if (process == processes_.end()) return;
  coverage_.warnings.insert(fmt::format(
      "PID {} ran out of memory on {}. `torchtrace memory` on the capture says what held it.",
      process->second.start.pid, NameOf(refusal.pool.device)));
}

void Replay::On(const Loss& loss) {
  coverage_.lost_events = SaturatingAdd(coverage_.lost_events, loss.events);
  coverage_.has_gaps = true;
  const Nanos since = loss.time - loss.duration;
  step_finder_.OnGap();
  for (auto& [id, thread] : threads_) thread.calls.Cut(since, loss.time);
  for (auto& [id, process] : processes_) {
    process.extrapolation.OnLoss();
    if (!process.clock.tracing()) continue;
    process.clock.SetTracing(since, false);
    process.clock.SetTracing(loss.time, true);
  }
}

void Replay::On(const FileGap& gap) {
  coverage_.has_gaps = true;
  coverage_.warnings.insert(
      fmt::format("The capture is incomplete: {}. These figures are for the rest.", gap.cause));
  for (auto& [id, process] : processes_) SetTracing(process, gap.time, false);
  EndAllProcesses(gap.time + gap.duration);
}

Replay::Thread* Replay::Hit(ThreadId id, Nanos reading) {
  const Nanos probe_cost = coverage_.info.probe_cost;
  if (last_thread_.second == nullptr || last_thread_.first != id) {
    auto found = threads_.find(id);
    if (found == threads_.end()) {
      const auto process = processes_.find(id.process);
      if (process == processes_.end()) return nullptr;
      CallStack calls(id, process->second.clock.window_start(), probe_cost, *this);
      found = threads_.try_emplace(id, Thread{process->second, std::move(calls)}).first;
    }
    last_thread_ = {id, &found->second};
  }
  ++coverage_.events;
  Thread& thread = *last_thread_.second;
  thread.probe_time = SaturatingAdd(thread.probe_time, probe_cost + reading);
  thread.process.extrapolation.OnProbeTime(probe_cost + reading);
  return &thread;
}

void Replay::EndAllProcesses(Nanos time) {
  while (!processes_.empty()) On(ProcessEnd{time, processes_.begin()->first});
}

}  // namespace torchtrace
