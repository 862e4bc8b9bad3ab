// Adds up the samples: each thread's wall time by activity, and the stacks at which it went.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include "absl/container/flat_hash_map.h"
#include "analysis/sample_facts.h"

namespace torchtrace {

using TimeByStack = absl::flat_hash_map<StackId, Nanos>;

struct Compilations {
  uint64_t count = 0;
  Nanos time = 0;
  TimeByStack callers;
};

struct ThreadTime {
  std::string name;
  ActivityTimes times;
  uint64_t switches = 0;
  bool has_python = false;
  bool is_in_pool = false;
  bool runs_ops = false;
  // Queued and throttled time is not in these: the stack is that of the moment when it runs again.
  std::array<TimeByStack, kActivityCount> stacks;
  TimeByStack holding_gil;
  std::map<StackId, Compilations> compilations;  // By function.
  std::pair<StackId, uint32_t> compiling;        // In its last sample, with the compiler's line.

  const TimeByStack& StacksOf(Activity activity) const {
    return stacks.at(static_cast<size_t>(activity));
  }
};

struct ProcessTime {
  uint32_t pid = 0;
  CpuAllowance allowance;
  std::map<uint32_t, ThreadTime> threads;  // Those beyond a limit share the tid 0.

  // Whether the job waits when it does: it runs ops, or else is the main thread.
  bool IsWorking(uint32_t tid) const {
    const auto works = [](const auto& entry) {
      return entry.second.runs_ops && !entry.second.is_in_pool;
    };
    return works(*threads.find(tid)) ||
           (tid == pid && std::none_of(threads.begin(), threads.end(), works));
  }
};

class ThreadTimes {
 public:
  struct Span {
    ThreadId thread;
    Nanos end = 0;
    ActivityTimes times;
  };
  // Of the samples in which a batch was being made.
  struct Fetching {
    TimeByStack running;
    TimeByStack blocked;
  };

  void OnProcess(const ProcessStart& start);
  void OnName(const ThreadName& name);
  void OnAllowance(const CpuAllowance& allowance);
  void OnCall(ThreadId thread);
  void OnSample(const Sample& sample, const StackFacts& facts);

  const std::map<ProcessId, ProcessTime>& processes() const { return processes_; }
  // The latest samples of the working threads.
  const std::deque<Span>& history() const { return history_; }
  // Workers come and go, so these are for the whole job.
  const Fetching& in_workers() const { return in_workers_; }
  const Fetching& in_loops() const { return in_loops_; }

 private:
  // Null if its process is not kept.
  ThreadTime* Find(ThreadId id);
  static void FollowCompiler(const Sample& sample, const StackFacts& facts, ThreadTime& thread);

  std::map<ProcessId, ProcessTime> processes_;
  size_t thread_count_ = 0;
  ThreadId last_caller_;
  std::deque<Span> history_;
  Fetching in_workers_;
  Fetching in_loops_;
};

}  // namespace torchtrace
