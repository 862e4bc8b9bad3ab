// Follows running processes for as long as they run, and gives their figures at any moment. It
// keeps nothing of one that has ended.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>
#include "analysis/host_history.h"
#include "analysis/leaders.h"
#include "analysis/live_figures.h"
#include "analysis/live_tensors.h"
#include "analysis/placement.h"
#include "analysis/recent_times.h"
#include "analysis/replay.h"

namespace torchtrace {

inline constexpr size_t kMaxMonitoredProcesses = 256;

class Monitor final : public RecordSink, private CallObserver, private TensorObserver {
 public:
  // The time on a processor, by process and stack, for as long as its owner holds it.
  struct CpuTimes {
    std::map<ProcessId, std::pair<ProcessLabels, TimeByStack>> processes;
  };

  explicit Monitor(std::function<Placement(uint32_t pid)> locate) : locate_(std::move(locate)) {}

  void Consume(const Record& record) override;
  void AdvanceTo(Nanos now);

  // Of the oldest kMaxMonitoredProcesses, less children that are too young to be worth a series.
  std::vector<LiveFigures> Figures();
  size_t process_count() const { return processes_.size(); }
  std::set<uint32_t> Pids() const;

  std::shared_ptr<CpuTimes> CollectCpuTimes();
  CallTree TreeOf(const TimeByStack& times);
  std::vector<HeapTrees> HeapsOf(uint32_t pid);

 private:
  struct Process {
    ProcessLabels labels;
    Nanos since = 0;
    ProcessId job = ProcessId::kNone;  // The first of its family to be seen.
    std::vector<uint32_t> ancestors;
    bool is_child = false;  // Of a process with PyTorch.
    std::optional<Beat> last_beat;
    std::map<uint32_t, Nanos> op_times;  // By thread.
    uint32_t driver = 0;                 // The thread that makes its steps, or runs most ops.
    std::optional<StepHistogram> steps;
    ActivityTimes activity;
    Leaders ops;
    Leaders kernels;
    LiveTensors tensors;
    std::map<Device, GpuFigures> gpus;
    Nanos overhead = 0;
    Nanos traced = 0;
    std::optional<Nanos> window_since;
    std::vector<Finding> findings;
    std::optional<Nanos> findings_at;
  };

  void OnCall(const Call& /*call*/, Callers /*callers*/) override {}
  void OnSample(const Sample& sample, const StackFacts& facts, bool in_window) override;
  template <typename R>
  void Route(const R& record);
  void On(const ProcessStart& start);
  void On(const ProcessEnd& end);
  void On(const ThreadName& name, Process& process);
  void On(const ThreadEnd& end, Process& process);
  void On(const CpuAllowance& allowance, Process& process);
  static void On(const SourceChange& change, Process& process);
  static void On(const Beat& beat, Process& process);
  static void On(const Spending& spending, Process& process) { process.overhead += spending.cost; }
  void On(const Census& census, Process& process) { process.tensors.OnCensus(census, tensors_); }
  void On(const TensorAlloc& made, Process& process);
  static void On(const TensorFree& free, Process& process) { NotePool(free.pool, process); }
  static void On(const PoolExhausted& refusal, Process& process);
  void On(const GpuWork& work, Process& process);
  static void NotePool(const Pool& pool, Process& process);

  LiveFigures FiguresOf(ProcessId id, Process& process);
  std::vector<Finding> FindingsOf(ProcessId id, const Process& process);
  LiveFigures::Totals Named(Leaders& leaders) const;
  GrowingTree TreeOf(const LiveTensors::Amounts& amounts, Device device);
  const Definitions& definitions() const { return replay_.definitions(); }

  std::function<Placement(uint32_t)> locate_;
  Nanos now_ = 0;
  Replay replay_{*this};
  TensorReplay tensors_{*this, replay_.scope()};
  HostHistory hosts_;
  std::map<ProcessId, Process> processes_;
  std::map<ProcessId, RecentTimes> jobs_;
  std::list<std::weak_ptr<CpuTimes>> collectors_;
};

}  // namespace torchtrace
