// The state machine under every analysis: follows processes and threads through the records, across
// losses and gaps, and tells an observer of each finished call.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "analysis/call_stack.h"
#include "analysis/launches.h"
#include "analysis/process_clock.h"
#include "analysis/scope.h"
#include "analysis/step_finder.h"
#include "capture/definitions.h"
#include "capture/records.h"

namespace torchtrace {

struct ProcessSummary {
  uint32_t pid = 0;
  std::string command;
  TimeSplit time;
};

// How much of the job the records show, and at what cost to it.
struct Coverage {
  CaptureInfo info;
  Nanos duration = 0;  // From the first process's start to the last one's end.
  Nanos end = 0;
  bool has_gaps = false;  // Events were lost, or a part of the file is missing.
  TimeSplit time;         // Summed over the processes.
  uint64_t process_count = 0;
  uint64_t missed_processes = 0;
  std::vector<ProcessSummary> processes;  // The first kMaxListedProcesses.
  uint64_t lost_events = 0;
  uint64_t unsized_frees = 0;
  bool has_shim = false;
  bool has_gpu_times = false;  // A shim collected for some of the time.
  LaunchCounts launches;
  uint64_t dropped_gpu_work = 0;
  double overhead = 0;
  Nanos probe_time = 0;       // Subtracted from the calls in the scope.
  bool is_estimated = false;  // A process was traced in windows, or not at all but for samples.
  uint64_t traced_steps = 0;  // The whole ones that windows held.
  uint64_t samples = 0;
  uint64_t events = 0;  // Entries, exits, allocations, frees and new backward nodes.
  std::set<std::string> warnings;

  double TracedShare() const;
};

inline constexpr size_t kMaxListedProcesses = 4096;

class Replay final : public RecordSink, private CallObserver {
 public:
  // The observer gets only the calls within `scope`.
  explicit Replay(CallObserver& observer, Scope scope = {}, StepFinderOptions steps = {})
      : observer_(observer),
        scope_(std::move(scope)),
        step_finder_(definitions_, std::move(steps)) {}

  void Consume(const Record& record) override;

  const Definitions& definitions() const { return definitions_; }
  const Scope& scope() const { return scope_; }
  // It sees every call, whatever the scope.
  const StepFinder& step_finder() const { return step_finder_; }

  // For a process that still runs, as far as its records have come.
  Scaling ScalingOf(ProcessId process) const {
    return processes_.at(process).extrapolation.Result();
  }

  // Complete once CaptureEnd, or the FileGap that stands for it, has been consumed.
  Coverage coverage() const;

 private:
  struct Process {
    ProcessStart start;
    ProcessClock clock;
    const StepList* steps = nullptr;
    Launches launches;
    Extrapolation extrapolation{steps};
    Nanos spent = 0;
    bool has_gpu_times = false;
    Nanos first_traced = std::numeric_limits<Nanos>::max();
    uint32_t forward_tid = 0;  // The last thread to make a backward node in a forward pass.
  };
  struct Thread {
    Process& process;
    CallStack calls;
    Nanos probe_time = 0;
    // The op that has just made a copy, and how long that took.
    std::pair<uint64_t, Nanos> last_transfer;
    bool runs_forward = false;
  };

  void OnCall(const Call& call, Callers callers) override;
  void OnOutsideOps(ThreadId thread, const Usage& usage) override;

  void On(const CaptureInfo& info);
  void On(const ThreadName& name) { observer_.OnThreadName(name); }
  void On(const ProcessStart& start);
  void On(const ProcessEnd& end);
  void On(const ThreadEnd& end);
  void On(const SourceChange& change);
  void On(const OpEnter& enter);
  void On(const OpExit& exit);
  void On(const OrphanExit& exit);
  void On(const TensorAlloc& alloc);
  void On(const TensorFree& free);
  // Memory that is alive is the subject of TensorReplay and of HostHistory.
  static void On(const HostMemory& /*host*/) {}
  static void On(const HeapUsage& /*heap*/) {}
  static void On(const Storage& /*storage*/) {}
  static void On(const StorageGone& /*gone*/) {}
  static void On(const Census& /*census*/) {}
  static void On(const Pinned& /*pinned*/) {}
  void On(const PoolExhausted& refusal);
  void On(const GpuWork& work);
  void On(const GpuWorkDropped& dropped);
  void On(const NodeMade& made);
  void On(const Sample& sample);
  void On(const Beat& beat);
  void On(const Spending& spending);
  void On(const CpuAllowance& allowance) { observer_.OnCpuAllowance(allowance); }
  void On(const OutOfMemory& kill);
  void On(const Loss& loss);
  void On(const Notice& notice) { coverage_.warnings.insert(notice.text); }
  void On(const CaptureEnd& end) { EndAllProcesses(end.time); }
  void On(const FileGap& gap);

  void OnGpuCallEnding(Thread& thread, Nanos time);
  bool IsInScope(const OpEnter& enter, Callers callers, Nanos end) const;
  void Charge(ThreadId id, Nanos time, const Usage& bytes);
  bool IsUnderLabel(const OpEnter& enter, Callers callers) const;
  // On a GPU, backward runs on a thread of the engine's, while the one that called it waits. Given
  // a thread's outermost call, these are the calls that are open on that other thread.
  Callers CallersOfBackward(const OpEnter& outermost) const;
  uint64_t FlopsOf(const OpEnter& enter);
  // Counts a probe hit on the thread. Null if its process is unknown.
  Thread* Hit(ThreadId id, Nanos reading = 0);
  void SetTracing(Process& process, Nanos time, bool on);
  void EndAllProcesses(Nanos time);

  CallObserver& observer_;
  Scope scope_;
  Definitions definitions_;
  StepFinder step_finder_;
  StackFactsCache stack_facts_{definitions_};
  absl::flat_hash_map<std::pair<NameId, InputsId>, uint64_t> flops_;
  Coverage coverage_;
  bool has_gpu_calls_ = false;
  Nanos first_start_ = -1;
  Nanos longest_traced_ = 0;
  Nanos most_probe_time_ = 0;  // Of one thread.
  double most_spent_share_ = 0;
  std::pair<ThreadId, Thread*> last_thread_;
  std::map<ProcessId, Process> processes_;
  std::map<ProcessId, ProcessSummary> summaries_;
  absl::node_hash_map<ThreadId, Thread> threads_;
};

}  // namespace torchtrace
