// When one process's GPUs were busy, and what the host was doing when they were not.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <queue>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/step.h"
#include "capture/records.h"

namespace torchtrace {

enum class WorkClass : uint8_t { kCompute, kCommunication, kTransfer };

bool IsCommunicationKernel(std::string_view name);
WorkClass ClassOfWork(WorkKind kind, std::string_view name);
std::string_view NameOf(WorkClass kind);  // "compute"

// An op or a label, and where it was called. With no name, it is Python on its way to that place.
using HostSite = std::pair<NameId, ContextId>;

// Work that overlaps counts once in each.
struct DeviceTimes {
  Nanos busy = 0;
  Nanos idle = 0;
  Nanos compute = 0;
  Nanos communication = 0;
  Nanos compute_or_communication = 0;
  Nanos transfer = 0;
  absl::flat_hash_map<HostSite, Nanos> idle_during;
  absl::flat_hash_map<HostSite, Nanos> idle_after_wait;
};

// Work that was launched before the shim collected is not seen, nor the end of what was still
// queued when it stopped. So the time counted runs from the first work to the last.
class GpuActivity {
 public:
  // Only time within `steps` is counted, if they are given. They must outlive it.
  explicit GpuActivity(const StepList* steps) : steps_(steps) {}

  void AddWork(const GpuWork& work, WorkClass kind);
  // These two come in order of their ends.
  void AddHostSpan(Nanos begin, Nanos end, HostSite site);
  void AddWait(Nanos end, HostSite site);
  // No more work will come for the time so far, and what follows may not be seen.
  void EndPeriod();

  // By device. Complete after EndPeriod.
  std::map<uint32_t, DeviceTimes> Times() const;

 private:
  struct Interval {
    Nanos start;
    Nanos end;
    uint32_t device;
    WorkClass kind;

    bool operator>(const Interval& other) const { return start > other.start; }
  };
  struct Span {
    Nanos begin;
    Nanos end;
    HostSite site;
  };
  struct DeviceState {
    DeviceTimes times;
    bool has_worked = false;  // In this period.
    // How far each sum has got.
    Nanos busy_until = 0;
    Nanos compute_until = 0;
    Nanos communication_until = 0;
    Nanos either_until = 0;
    Nanos transfer_until = 0;
  };

  void TakeEarliest();
  void ExplainGap(DeviceTimes& times, Nanos begin, Nanos end) const;
  Nanos Counted(Nanos begin, Nanos end) const;

  const StepList* steps_;
  // Work waits here until all that started before it has most likely come.
  std::priority_queue<Interval, std::vector<Interval>, std::greater<>> pending_;
  std::deque<Span> spans_;
  std::deque<Span> waits_;
  Nanos forgotten_until_ = 0;
  std::map<uint32_t, DeviceState> devices_;
};

}  // namespace torchtrace
