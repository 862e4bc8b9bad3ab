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
#include "analysis/replay.h"

namespace torchtrace {

struct Slice {
  uint64_t number = 0;  // From 1, in the order in which calls end.
  ThreadId thread;
  Nanos begin = 0;
  Nanos end = 0;
};

struct TimelineCall {
  const Call& call;
  Callers callers;
  Slice slice;
  std::optional<Slice> forward;  // If that was in the scope too, and is still remembered.
};

// A forward call is remembered while at least this many later ones end.
inline constexpr size_t kRememberedCalls = 100'000;

class Timeline final : public RecordSink, private CallObserver {
 public:
  using Listener = std::function<void(const TimelineCall&)>;

  Timeline(Scope scope, Listener listener)
      : replay_(*this, std::move(scope)), listener_(std::move(listener)) {}

  void Consume(const Record& record) override;

  const Definitions& definitions() const { return replay_.definitions(); }
  bool HasSeen(ProcessId id) const { return processes_.contains(id); }
  // For a process that it has seen, as it has that of any call.
  const ProcessStart& ProcessOf(ProcessId id) const { return processes_.at(id); }
  // Empty if it has none so far.
  std::string NameOf(ThreadId thread) const;

 private:
  // The latest entries by op id, in two generations of which the older is dropped as a whole.
  template <typename T>
  class Recent {
   public:
    void Add(uint64_t id, const T& value) {
      if (newer_.size() >= kRememberedCalls) older_ = std::exchange(newer_, {});
      newer_[id] = value;
    }
    std::optional<T> Find(uint64_t id) const {
      for (const auto* generation : {&newer_, &older_}) {
        if (const auto found = generation->find(id); found != generation->end())
          return found->second;
      }
      return std::nullopt;
    }

   private:
    absl::flat_hash_map<uint64_t, T> newer_;
    absl::flat_hash_map<uint64_t, T> older_;
  };

  void OnCall(const Call& call, Callers callers) override;
  void OnProcess(const ProcessStart& start) override { processes_[start.process] = start; }
  void OnThreadName(const ThreadName& name) override { thread_names_[name.thread] = name.name; }
  std::optional<Slice> SliceOf(uint64_t op) const;

  Replay replay_;
  Listener listener_;
  uint64_t call_count_ = 0;
  Recent<Slice> slices_;
  // A child that merges into its namesake has no slice, so its parent's stands for it.
  Recent<uint64_t> namesake_parents_;
  absl::flat_hash_map<ThreadId, std::pair<NameId, uint64_t>> childless_open_ops_;
  absl::flat_hash_map<ProcessId, ProcessStart> processes_;
  absl::flat_hash_map<ThreadId, std::string> thread_names_;
};

}  // namespace torchtrace
