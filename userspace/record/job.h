// The processes under a recording: the ones that were named, and their descendants, present and
// future.
#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "record/probed_image.h"
#include "target/job_finder.h"
#include "target/process.h"

namespace torchtrace {

class Job {
 public:
  explicit Job(ProbeContext& context) : context_(context) {}

  // Follows and probes running processes.
  absl::Status Adopt(const std::vector<pid_t>& roots);
  // Follows a child that has yet to call exec.
  absl::Status AdoptLaunched(pid_t pid);

  // Follows the processes that have libtorch, and lets go of those that are no longer in scope.
  // `unwatched_since` is when the look before was taken. With none, they are probed at once.
  void Sweep(JobFinder& finder, std::optional<Nanos> unwatched_since);

  // Takes in forks, execs, library loads and exits, and probes new code. Does not block.
  void Update();

  // Probes a process that is paused. Returns whether it should pause at its next load too.
  bool OnPause(pid_t pid);

  // Ends every process's records, and starts to remove the probes.
  void End(Nanos time);

  // Whether ops or kernels would be missed if the recording were said to be live now.
  bool IsGettingReady() const;
  // The roots have exited, and so has every descendant with PyTorch.
  bool IsOver() const;
  // Whether a process could yet come to run PyTorch.
  bool CanGainCode() const;
  // Why a file could not be searched for ops, if one could not.
  absl::Status Unreadable() const;
  std::vector<const Process*> TracedProcesses() const;
  // Those that still run and could yet load PyTorch, or have.
  std::vector<pid_t> Survivors() const;
  bool ever_traced() const { return ever_traced_; }

 private:
  struct Member {
    Process process;
    std::unique_ptr<ProbedImage> image;
    bool is_root = false;
    bool shares_memory = false;  // With its parent, whose probes must not fire twice.
    bool pauses = false;
    // Set while it has had libtorch from birth and has no probes yet.
    std::optional<ProcessStart> untraced_fork;
    std::string command;
    std::optional<Nanos> unwatched_since;
    std::optional<Nanos> scan_at;
  };

  absl::StatusOr<Member*> Add(pid_t pid);
  absl::Status FollowDescendants();
  void AwaitLastKernels(Nanos deadline);
  bool AnyGpu(bool (GpuProbes::*holds)() const) const;
  void Drop(pid_t pid, Nanos time);
  void WarnOfIdleRoots();
  void TakeLifecycleEvents();
  void On(const LifecycleEvent& event);
  void OnFork(const LifecycleEvent& event);
  void RecordMissedFork(ProcessStart start, Nanos end);
  void EndImage(Member& member, Nanos time, bool ran_out_of_memory = false);
  // Makes up for lifecycle events that were never seen.
  void Audit(Nanos now);
  static void ScheduleScan(Member& member, Nanos since, Nanos delay);
  absl::Status Scan(Member& member, bool is_paused = false);
  void Warn(const Member& member, const absl::Status& scanned);
  void Publish(const Member& member) const;
  ProcessId NewProcessId();
  void PaceTracer();
  std::unique_ptr<ProbedImage> NewImage();

  ProbeContext& context_;
  std::map<pid_t, Member> members_;
  std::map<pid_t, ProcessStart> gone_forks_;
  uint32_t last_process_id_ = 0;
  uint64_t lost_lifecycle_events_ = 0;
  Nanos last_audit_ = 0;
  Nanos own_time_ = 0;  // The processor time of the recorder's thread.
  bool ever_traced_ = false;
};

}  // namespace torchtrace
