// The BPF programs and maps, loaded into the kernel. All of it goes when its descriptors close.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <span>

#include "base/file.h"
#include "base/status.h"
#include "bpf/events.h"
#include "bpf/settings.h"
#include "capture/records.h"
#include "record/call_table.h"
#include "record/probe.h"
#include "record/ring.h"
#include "record/uprobe_route.h"
#include "target/process_layout.h"

struct probes;

namespace torchtrace {

inline constexpr uint32_t kUsualRingBytes = 64 << 20;

class ProbePrograms {
 public:
  static absl::StatusOr<std::unique_ptr<ProbePrograms>> Load(bool with_heap = false,
                                                             uint32_t ring_bytes = kUsualRingBytes);

  // Puts `probe` on the sites of an open file, for one process and no other. Closing the result
  // removes them.
  absl::StatusOr<Link> Attach(Probe probe, int file_fd, std::span<const Site> sites, pid_t pid,
                              ProcessId process) const;
  bool uses_tracefs() const;

  // Samples the page faults of a thread, and of those that it starts, until the result is closed.
  absl::StatusOr<UniqueFd> SamplePageFaults(pid_t tid, uint64_t period) const;

  // Samples whichever traced thread is on the processor, until the result is closed.
  absl::StatusOr<UniqueFd> SampleProcessor(int processor, Nanos period) const;
  void SetSamplePeriod(ThreadClass threads, Nanos period) const;
  uint64_t samples_taken(ThreadClass threads) const;
  // Has the probes ask again which threads are traced.
  void ForgetBystanders() const;

  // Shared with the probes, which change it at any time.
  Meter& MeterOf(ProcessId process) const;
  void SetTrapCost(Nanos cost) const;
  // Has the probes forget which calls are open.
  void ForgetOpenCalls() const;

  // From now on the process's forks, execs and exit are lifecycle events, as are its new
  // children's.
  absl::Status Follow(pid_t pid, FollowedProcess settings) const;
  // Does nothing if the process has exited.
  void UpdateFollowed(pid_t pid, FollowedProcess settings) const;
  void Unfollow(pid_t pid) const;

  // The probes need these before they fire.
  void PublishCalls(const CallTable& table);
  absl::Status PublishLayout(ProcessId process, const TargetInfo& target) const;
  void RemoveLayout(ProcessId process) const;

  Ring& events() { return *events_; }
  Ring& lifecycle() { return *lifecycle_; }
  uint64_t lost_events() const;
  uint64_t lost_lifecycle_events() const;

 private:
  struct Destroyer {
    void operator()(probes* skeleton) const;
  };

  ProbePrograms() = default;
  absl::Status LoadSkeleton(bool with_heap, uint32_t ring_bytes, bool for_tracefs);

  std::unique_ptr<probes, Destroyer> skeleton_;
  std::unique_ptr<UprobeRoute> route_;
  std::unique_ptr<Ring> events_;
  std::unique_ptr<Ring> lifecycle_;
  size_t published_calls_ = 0;
};

}  // namespace torchtrace
