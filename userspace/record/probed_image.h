// The probes in one program image, from a process's start or exec to its next exec or its exit.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "base/status.h"
#include "capture/records.h"
#include "record/gpu_probes.h"
#include "record/pool_setting.h"
#include "record/probe_context.h"
#include "record/sleepers.h"
#include "record/windows.h"
#include "target/memory_limit.h"
#include "target/process.h"

namespace torchtrace {

class ProbedImage {
 public:
  ProbedImage(ProbeContext& context, ProcessId id) : context_(context), id_(id) {}
  ProbedImage(const ProbedImage&) = delete;
  ProbedImage& operator=(const ProbedImage&) = delete;
  ~ProbedImage();

  // Probes the code that the process has gained. `unwatched_since` is when that code could first
  // have run: nothing if the process is paused, or if the recording has yet to begin.
  absl::Status Scan(const Process& process, std::optional<Nanos> unwatched_since, bool is_paused);

  // Call it every few milliseconds.
  absl::Status Tend(const Process& process);
  // Keeps what an end without warning would need. Call it about once a second.
  void Refresh(Nanos time);

  // Reads the image's last events and closes its records.
  void End(Nanos time, bool ran_out_of_memory = false);

  ProcessId id() const { return id_; }
  bool traced() const { return traced_; }
  bool fully_probed() const { return traced_ && has_allocator_; }
  bool has_pool() const { return traced_ && context_.translator.Of(id_).samples().has_seen_pool(); }
  const Windows& windows() const { return windows_; }
  // Null until it is traced.
  GpuProbes* gpu() { return traced_ ? &gpu_ : nullptr; }
  bool can_gain_code() const { return can_gain_code_; }
  // Why a file was left out of the last scan.
  const absl::Status& unreadable() const { return unreadable_; }

 private:
  absl::Status AttachLasting(const ProbePlan& plan, const Attacher& attacher);
  void NoteUnprobed(const ProbePlan& plan);
  absl::Status LearnRuntime();
  void RecordAllowance();
  void SamplePageFaults(const Process& process);
  void NoteWhatIsMissing();
  void RecordHeap(Nanos time, bool is_last);
  // Starts the records of the process, whose probes are in.
  void Begin(ProcessStart start, std::optional<Nanos> unwatched_since, bool is_paused);
  void Open(Nanos time);
  // Returns whether there is any that is new.
  absl::StatusOr<bool> FindCode(const Process& process);
  absl::Status AttachPending(const Process& process, bool is_paused);

  ProbeContext& context_;
  ProcessId id_;
  std::set<FileId> seen_;
  TargetInfo target_;
  // Until a process has ops, only its loader is probed.
  std::vector<LoadedFile> pending_;
  Links links_;
  Windows windows_{context_, id_};
  Sleepers sleepers_;
  CpuAllowance allowance_;
  PoolSetting pool_setting_;
  GpuProbes gpu_{context_, id_};
  absl::Status unreadable_;
  std::optional<ProcessStart> unopened_;
  MemoryLimits limits_;
  Nanos next_heap_record_ = 0;
  bool has_started_ = false;
  bool traced_ = false;
  bool has_allocator_ = false;
  bool has_catch_ = false;
  bool can_gain_code_ = false;
};

}  // namespace torchtrace
