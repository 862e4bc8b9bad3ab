// Tells a process's waiting for other ranks from its own work, and makes a profile of each process
// that may be a rank.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/call.h"
#include "analysis/rank_profile.h"
#include "capture/definitions.h"

namespace torchtrace {

class RankProfiler {
 public:
  // They must outlive it.
  explicit RankProfiler(const Definitions& definitions) : definitions_(definitions) {}

  // As in CallObserver.
  void OnProcess(const ProcessStart& start);
  void OnCall(const Call& call);
  void OnThreadName(const ThreadName& name);
  void OnSample(const Sample& sample, const StackFacts& facts, bool in_window);
  void OnWork(const GpuWork& work, const Launcher* launch, bool in_scope);
  void OnSteps(ProcessId id, const ProcessSteps& steps);
  void OnProcessEnd(ProcessId id);

  std::vector<RankProfile> Build(const CaptureInfo& info) const;

 private:
  // What a stack says of waiting.
  struct Place {
    RankSite site;
    bool collective_if_running = false;
    bool collective_if_blocked = false;
    bool waits_for_gpu = false;
    bool has_native_frames = false;
    bool calls_backward = false;
    std::string innermost_line;
  };
  struct Thread {
    SlicedTimes times;
    Nanos in_pytorch = 0;
  };
  struct Process {
    ProcessStart start;
    bool has_collectives = false;
    bool runs_ops = false;
    std::optional<Nanos> first_import;
    std::map<uint32_t, Thread> threads;
    SlicedTimes gpu_times;
    std::deque<Nanos> collective_ends;
    bool last_is_a_call = false;  // Of this window, so any wait until the next call is its own.
    std::deque<Nanos> collective_kernel_ends;
    ProcessSteps steps;
  };
  // A long sleep is read with no native frames, so what it waited for is told afterwards.
  struct UnreadWait {
    std::string innermost_line;
    bool calls_backward = false;

    auto operator<=>(const UnreadWait&) const = default;
  };
  using SiteKey = std::pair<RankSite, std::optional<UnreadWait>>;

  void OnWait(Process& process, Nanos end, const StackFacts& facts, bool in_window) const;
  Place ReadPlace(StackId stack, const StackFacts& facts) const;
  // The key of a sample's running time, or of its blocked time.
  uint32_t SiteOf(const Sample& sample, const StackFacts& facts, bool blocked);
  uint32_t Intern(const SiteKey& key);
  std::vector<RankSite> Sites() const;
  static RankProfile ProfileOf(const Process& process);

  const Definitions& definitions_;
  std::map<ProcessId, Process> processes_;
  std::map<SiteKey, uint32_t> site_numbers_;
  std::vector<const SiteKey*> sites_;
  absl::flat_hash_map<std::tuple<StackId, Activity, bool>, uint32_t> sites_of_stacks_;
  absl::flat_hash_map<std::pair<NameId, ContextId>, uint32_t> sites_of_kernels_;
  absl::flat_hash_map<NameId, bool> is_collective_;
  std::set<std::string> lines_of_collectives_;
  bool has_engine_threads_ = false;  // Backward runs on them, while its caller is blocked.
};

}  // namespace torchtrace
