// Each call with what a timeline shows beside it: a number, its owners' names, and for a backward
// call the forward call that caused it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "analysis/call.h"
#include "analysis/recent.h"
#include "analysis/replay.h"

namespace torchtrace {

struct Slice {
  uint64_t number = 0;  // From 1, in the order in which calls end or first launch.
  ThreadId thread;
  Nanos begin = 0;
  Nanos end = 0;
};

struct TimelineCall {
  const Call& call;
  Callers callers;
  Slice slice;
  std::optional<Slice> forward;  // If that was in the scope too, and is still remembered.
  uint64_t owner = 0;  // For a call of CUDA's, the number of the call that has its work as its own.
};

struct TimelineWork {
  const GpuWork& work;
  const OpEnter* launch = nullptr;  // Null if it was not seen.
  uint64_t owner = 0;               // As above. 0 if it is not known.
};

// A forward call is remembered while at least this many later ones end.
inline constexpr size_t kRememberedCalls = 100'000;

class Timeline final : public RecordSink, private CallObserver {
 public:
  using Listener = std::function<void(const TimelineCall&)>;
  using WorkListener = std::function<void(const TimelineWork&)>;

  Timeline(Scope scope, Listener listener, WorkListener work_listener)
      : replay_(*this, std::move(scope)),
        listener_(std::move(listener)),
        work_listener_(std::move(work_listener)) {}

  void Consume(const Record& record) override;

  const Definitions& definitions() const { return replay_.definitions(); }
  bool HasSeen(ProcessId id) const { return processes_.contains(id); }
  // For a process that it has seen, as it has that of any call.
  const ProcessStart& ProcessOf(ProcessId id) const { return processes_.at(id); }
  // Empty if it has none so far.
  std::string NameOf(ThreadId thread) const;

 private:
  void OnCall(const Call& call, Callers callers) override;
  void OnGpuWork(const GpuWork& work, const Launcher* launch, bool in_scope) override;
  void OnProcess(const ProcessStart& start) override { processes_[start.process] = start; }
  void OnThreadName(const ThreadName& name) override { thread_names_[name.thread] = name.name; }
  uint64_t EarlyNumberOf(const OpEnter& call);
  std::optional<Slice> SliceOf(uint64_t op) const;

  Replay replay_;
  Listener listener_;
  WorkListener work_listener_;
  uint64_t call_count_ = 0;
  Recent<Slice> slices_{kRememberedCalls};
  // A launch must name its op before that has ended.
  Recent<uint64_t> early_numbers_{kRememberedCalls};
  // A child that merges into its namesake has no slice, so its parent's stands for it.
  Recent<uint64_t> namesake_parents_{kRememberedCalls};
  absl::flat_hash_map<ThreadId, std::pair<NameId, uint64_t>> childless_open_ops_;
  absl::flat_hash_map<ProcessId, ProcessStart> processes_;
  absl::flat_hash_map<ThreadId, std::string> thread_names_;
};

}  // namespace torchtrace
