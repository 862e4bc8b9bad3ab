#include "analysis/thread_times.h"

#include "base/saturating.h"

namespace torchtrace {
namespace {

constexpr size_t kMaxKeptProcesses = 1024;
constexpr size_t kMaxKeptThreads = 4096;
constexpr size_t kMaxSpans = 100'000;

void AddTo(TimeByStack& stacks, StackId stack, Nanos time) {
  if (time > 0) stacks[stack] = SaturatingAdd(stacks[stack], time);
}

}  // namespace

void ThreadTimes::OnProcess(const ProcessStart& start) {
  if (processes_.size() < kMaxKeptProcesses) processes_[start.process].pid = start.pid;
}

ThreadTime* ThreadTimes::Find(ThreadId id) {
  const auto process = processes_.find(id.process);
  if (process == processes_.end()) return nullptr;
  std::map<uint32_t, ThreadTime>& threads = process->second.threads;
  if (const auto found = threads.find(id.tid); found != threads.end()) return &found->second;
  return &threads[++thread_count_ <= kMaxKeptThreads || id.tid == process->second.pid ? id.tid : 0];
}

void ThreadTimes::OnName(const ThreadName& name) {
  if (ThreadTime* thread = Find(name.thread)) thread->name = name.name;
}

void ThreadTimes::OnAllowance(const CpuAllowance& allowance) {
  if (const auto process = processes_.find(allowance.process); process != processes_.end())
    process->second.allowance = allowance;
}

void ThreadTimes::OnCall(ThreadId thread) {
  if (std::exchange(last_caller_, thread) == thread) return;
  if (ThreadTime* time = Find(thread)) time->runs_ops = true;
}

void ThreadTimes::OnSample(const Sample& sample, const StackFacts& facts) {
  if (facts.fetches && !sample.is_in_pool) {
    Fetching& fetching = facts.awaits_batch ? in_loops_ : in_workers_;
    AddTo(fetching.running, sample.stack, sample.running);
    AddTo(fetching.blocked, sample.stack, sample.blocked);
  }
  ThreadTime* thread = Find(sample.thread);
  if (thread == nullptr) return;
  const ActivityTimes times = SplitTime(sample, facts);
  thread->times.Add(times);
  thread->switches = SaturatingAdd<uint64_t>(thread->switches, sample.switches);
  thread->is_in_pool |= sample.is_in_pool;
  if (sample.is_in_pool) return;
  thread->has_python |= facts.has_python;
  thread->runs_ops |= !facts.ops.empty();
  const auto add = [&](Activity activity, Nanos time) {
    AddTo(thread->stacks.at(static_cast<size_t>(activity)), sample.stack, time);
  };
  add(ActivityWhileRunning(sample, facts), sample.running);
  add(ActivityWhileBlocked(sample, facts), sample.blocked);
  if (sample.holds_gil) AddTo(thread->holding_gil, sample.stack, sample.duration());
  FollowCompiler(sample, facts, *thread);
  if (!thread->runs_ops && sample.thread.tid != processes_.at(sample.thread.process).pid) return;
  history_.push_back({sample.thread, sample.time, times});
  if (history_.size() > kMaxSpans) history_.pop_front();
}

void ThreadTimes::FollowCompiler(const Sample& sample, const StackFacts& facts,
                                 ThreadTime& thread) {
  // These may hide the compiler's outer frames, or its subject.
  if (facts.is_truncated || (facts.compiler_line != 0 && sample.compiles == StackId::kNone)) return;
  const auto [function, line] =
      std::exchange(thread.compiling, {sample.compiles, facts.compiler_line});
  if (sample.compiles == StackId::kNone) return;
  Compilations& compilations = thread.compilations[sample.compiles];
  if (function != sample.compiles || facts.compiler_line < line) ++compilations.count;
  compilations.time = SaturatingAdd(compilations.time, sample.duration());
  AddTo(compilations.callers, sample.stack, sample.duration());
}

}  // namespace torchtrace
