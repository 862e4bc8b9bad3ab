// Follows each process's live tensor storages through the records, across losses and gaps.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "analysis/scope.h"
#include "analysis/tensor_flow.h"
#include "analysis/tensor_life.h"

namespace torchtrace {

// A process's total on one device just after a change.
struct Moment {
  Tick tick = 0;
  Nanos time = 0;
  uint64_t bytes = 0;
  bool exact = false;  // Otherwise storages from before a gap are missing, until the next census.
  // The change, if one storage made it.
  uint32_t tid = 0;
  uint64_t address = 0;
  int64_t change = 0;
  Device device;
  uint64_t reserved_bytes = 0;  // By a GPU's allocator.
  // If not 0, the allocator has just refused so many, at `context`.
  uint64_t refused_bytes = 0;
  ContextId context = ContextId::kNone;
  bool is_between_windows = false;  // It is a census's, which is then all that is known.
};

// The memory of one process on one device.
using MemoryKey = std::pair<ProcessId, Device>;

class TensorObserver {
 public:
  virtual ~TensorObserver() = default;
  // Only those within the scope.
  virtual void OnMoment(const ProcessStart& /*process*/, const Moment& /*moment*/) {}
  // Each storage once, when it dies or is last seen: only then is its category known.
  virtual void OnLife(const ProcessStart& /*process*/, const TensorLife& /*life*/) {}
};

class TensorReplay final : public RecordSink {
 public:
  // Both must outlive it.
  TensorReplay(TensorObserver& observer, const Scope& scope) : observer_(observer), scope_(scope) {}

  void Consume(const Record& record) override;

  OpenOps& ops() { return ops_; }

  // The storages that are alive now, each with the category that it would have at the end.
  void ForEachLive(ProcessId id, absl::FunctionRef<void(const TensorLife&, Category)> visit) const;

 private:
  struct Thread {
    uint64_t op = 0;                   // The latest outermost one.
    std::vector<uint64_t> born_in_op;  // Addresses.
    bool op_computes = false;
    Phase op_phase = Phase::kPlain;
  };
  // A GPU's allocator tells its totals, which cover blocks that no storage owns, such as cuBLAS's.
  struct DeviceTotals {
    uint64_t listed_bytes = 0;  // Of the live storages.
    std::optional<Pool> pool;
    std::optional<Moment> held_back;  // A census's, until the allocator has told what it held then.
  };
  struct Process {
    ProcessStart start;
    absl::flat_hash_map<uint64_t, TensorLife> live;
    absl::flat_hash_map<uint32_t, Thread> threads;
    TensorFlow flow;
    absl::flat_hash_set<uint64_t> parameter_sizes;
    std::map<Device, DeviceTotals> devices = {{Device{}, {}}};
    // What went out of sight at a window's edge. A census may find it again.
    absl::flat_hash_map<uint64_t, TensorLife> out_of_sight;
    bool is_counted = false;
    bool sees_allocations = false;
    Tick last_outside_backward = 0;  // When an op or a label was last entered there.
  };

  void On(const OpEnter& enter);
  void On(const NodeMade& made);
  void On(const Storage& storage);
  void On(const TensorAlloc& made);
  void On(const TensorFree& free);
  void On(const Census& census);
  void On(const SourceChange& change);
  void On(const PoolExhausted& refusal);
  // The allocator's totals are `pool` after a change of so many bytes.
  void OnPool(Process& process, const Pool& pool, int64_t change);
  // Returns whether the storage was known.
  bool OnDeath(Nanos time, ThreadId thread, uint64_t address);
  void Add(Process& process, const Storage& storage);
  void End(Process& process, TensorLife life, Nanos time, const std::optional<Place>& place);
  Category CategoryOf(const Process& process, const TensorLife& life,
                      const std::optional<Place>& place) const;
  void EndAll(Process& process, Nanos time);
  void EndProcess(ProcessId id, Nanos time);
  void Report(const Process& process, Moment moment);
  void Publish(const Process& process, const Moment& moment);
  static void MarkComputed(Process& process, TensorLife& life);
  // Null if it is unknown.
  Process* Find(ProcessId id);

  TensorObserver& observer_;
  const Scope& scope_;
  OpenOps ops_;
  Tick tick_ = 0;
  std::map<ProcessId, Process> processes_;
  absl::flat_hash_set<uint64_t> used_sizes_;
};

}  // namespace torchtrace
