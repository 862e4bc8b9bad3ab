#include "analysis/replay.h"

#include <fmt/format.h>

#include <algorithm>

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
  const StepList* steps = scope_.StepsOf(call.enter.thread.process);
  if (steps != nullptr && !IsWithinSteps(*steps, call.enter.time, call.end())) return;
  if (scope_.label.empty() || IsUnderLabel(call.enter, callers)) observer_.OnCall(call, callers);
}

void Replay::OnOutsideOps(ThreadId thread, const Usage& usage) {
  if (scope_.label.empty()) observer_.OnOutsideOps(thread, usage);
}

bool Replay::IsUnderLabel(const OpEnter& enter, Callers callers) const {
  const auto is_label = [&](const OpEnter& op) {
    return definitions_.TextOf(op.name) == scope_.label;
  };
  return is_label(enter) || std::any_of(callers.begin(), callers.end(), is_label);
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
  step_finder_.OnCaptureInfo(info);
}

Coverage Replay::coverage() const {
  Coverage coverage = coverage_;
  const double in_probes =
      static_cast<double>(most_hits_on_a_thread_) * static_cast<double>(coverage.info.probe_cost);
  coverage.overhead = Slowdown(in_probes, static_cast<double>(longest_traced_));
  if (coverage.missed_processes > 0) {
    coverage.warnings.insert(
        FormatCountOf(coverage.missed_processes, "forked process", "forked processes") +
        " ended or called exec before probes were in. Any ops there are missing.");
  }
  for (const auto& [id, summary] : summaries_) coverage.processes.push_back(summary);
  return coverage;
}

void Replay::On(const ProcessStart& start) {
  const StepList* steps = scope_.StepsOf(start.process);
  const Process process{start, ProcessClock(start.time, steps), steps};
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

  step_finder_.OnProcessEnd(end.process);

  const TimeSplit& split = process.clock.split();
  coverage_.time += split;
  coverage_.duration = std::max(coverage_.duration, end.time - first_start_);
  coverage_.end = std::max(coverage_.end, end.time);
  longest_traced_ = std::max(longest_traced_, end.time - process.start.time - split.untraced);
  // The probes may have gone in just as it exited.
  if (process.first_traced > end.time) ++coverage_.missed_processes;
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
  most_hits_on_a_thread_ = std::max(most_hits_on_a_thread_, thread.hits);
  threads_.erase(found);
}

void Replay::On(const SourceChange& change) {
  const auto process = processes_.find(change.process);
  if (process == processes_.end() || change.source != Source::kOps) return;
  process->second.clock.SetTracing(change.time, change.on);
  if (change.on) process->second.first_traced = std::min(process->second.first_traced, change.time);
  for (auto& [id, thread] : threads_) {
    if (id.process == change.process) thread.calls.Cut(change.time, change.time);
  }
}

void Replay::On(const OpEnter& enter) {
  Thread* thread = Hit(enter.thread);
  if (thread == nullptr) return;
  if (!thread->calls.in_op()) thread->process.clock.ThreadEnteredOps(enter.time);
  step_finder_.OnEnter(enter, thread->calls.callers());
  thread->calls.Enter(enter, FlopsOf(enter));
}

void Replay::On(const OpExit& exit) {
  Thread* thread = Hit(exit.thread);
  if (thread == nullptr || !thread->calls.in_op()) return;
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
  Charge(alloc.thread, alloc.time, {.allocated_bytes = alloc.bytes});
}

void Replay::On(const TensorFree& free) {
  Charge(free.thread, free.time, {.freed_bytes = free.bytes});
}

void Replay::Charge(ThreadId id, Nanos time, const Usage& bytes) {
  Thread* thread = Hit(id);
  if (thread == nullptr) return;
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

void Replay::On(const Loss& loss) {
  coverage_.lost_events = SaturatingAdd(coverage_.lost_events, loss.events);
  coverage_.has_gaps = true;
  const Nanos since = loss.time - loss.duration;
  step_finder_.OnGap();
  for (auto& [id, thread] : threads_) thread.calls.Cut(since, loss.time);
  for (auto& [id, process] : processes_) {
    if (!process.clock.tracing()) continue;
    process.clock.SetTracing(since, false);
    process.clock.SetTracing(loss.time, true);
  }
}

void Replay::On(const FileGap& gap) {
  coverage_.has_gaps = true;
  coverage_.warnings.insert(
      fmt::format("The capture is incomplete: {}. These figures are for the rest.", gap.cause));
  for (auto& [id, process] : processes_) {
    On(SourceChange{.time = gap.time, .process = id, .source = Source::kOps, .on = false});
  }
  EndAllProcesses(gap.time + gap.duration);
}

Replay::Thread* Replay::Hit(ThreadId id) {
  auto found = threads_.find(id);
  if (found == threads_.end()) {
    const auto process = processes_.find(id.process);
    if (process == processes_.end()) return nullptr;
    CallStack calls(id, process->second.clock.window_start(), *this);
    found = threads_.try_emplace(id, Thread{process->second, std::move(calls)}).first;
  }
  ++found->second.hits;
  return &found->second;
}

void Replay::EndAllProcesses(Nanos time) {
  while (!processes_.empty()) On(ProcessEnd{time, processes_.begin()->first});
}

}  // namespace torchtrace
