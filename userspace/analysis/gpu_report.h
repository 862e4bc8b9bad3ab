// What the report says of GPUs beside the op table: kernels, busy and idle time, and waits.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "analysis/call.h"
#include "analysis/gpu_activity.h"
#include "analysis/scope.h"
#include "capture/definitions.h"

namespace torchtrace {

bool IsCommunicationKernel(std::string_view name);

struct KernelRow {
  std::string name;
  WorkClass kind = WorkClass::kCompute;
  uint64_t count = 0;
  Nanos time = 0;
  uint64_t bytes = 0;
  // What launched the most of its time. Empty if no launch was seen.
  std::string op;
  std::string location;
};

struct IdleRow {
  std::string during;    // An op or a label. Empty for Python.
  std::string location;  // For Python, that of the op which came next.
  Nanos time = 0;
};

struct DeviceRow {
  uint32_t pid = 0;
  Device device;
  Nanos busy = 0;
  Nanos idle = 0;
  Nanos compute = 0;
  Nanos communication = 0;
  Nanos exposed_communication = 0;  // With no compute beside it.
  Nanos transfer = 0;
  std::vector<IdleRow> gaps;
};

struct WaitRow {
  uint32_t pid = 0;
  std::string op;  // The outermost.
  std::string location;
  uint64_t count = 0;
  Nanos time = 0;
  Nanos idle_after = 0;  // On the process's busiest device, until the next wait.
};

// Each list has its largest first.
struct GpuReport {
  std::vector<KernelRow> kernels;
  std::vector<DeviceRow> devices;  // In order of process.
  std::vector<WaitRow> waits;
  Nanos time = 0;           // Of all kernels, copies and memsets.
  uint64_t unlaunched = 0;  // Those of them whose launch was not seen.
  Nanos unlaunched_time = 0;
  uint64_t untimed = 0;  // In no figure.
};

class GpuReportBuilder {
 public:
  // Both must outlive it.
  GpuReportBuilder(const Definitions& definitions, const Scope& scope)
      : definitions_(definitions), scope_(scope) {}

  // As in CallObserver.
  void OnProcess(const ProcessStart& start) { pids_[start.process] = start.pid; }
  void OnProcessEnd(const ProcessEnd& end);
  void OnSource(const SourceChange& change);
  void OnCall(const Call& call, Callers callers);
  void OnWork(const GpuWork& work, const Launcher* launch, bool in_scope);
  void OnWait(Callers calls, Nanos end, Nanos duration);

  GpuReport Build() const;

 private:
  struct Sums {
    uint64_t count = 0;
    Nanos time = 0;
    uint64_t bytes = 0;
  };
  struct Process {
    uint32_t pid = 0;
    GpuActivity activity;
    bool has_gpu_times = false;
    std::optional<Nanos> untraced_since;
    bool has_windows = false;
    absl::flat_hash_set<uint32_t> launching_threads;
    absl::flat_hash_map<HostSite, Sums> waits;
  };

  Process& ProcessOf(ProcessId id);
  WorkClass ClassOf(const GpuWork& work);
  // Whether the host's time under it is told by its name.
  bool IsActivity(const OpEnter& call) const;
  std::vector<KernelRow> Kernels() const;
  void AddDevicesAndWaits(const Process& process, GpuReport& report) const;

  const Definitions& definitions_;
  const Scope& scope_;
  absl::flat_hash_map<ProcessId, uint32_t> pids_;  // Of those that run.
  std::map<ProcessId, Process> processes_;         // Those that use a GPU.
  absl::flat_hash_map<NameId, WorkClass> classes_;
  absl::flat_hash_map<std::pair<NameId, HostSite>, Sums> kernels_;
  GpuReport totals_;
};

}  // namespace torchtrace
