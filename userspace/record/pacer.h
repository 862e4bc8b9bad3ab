// Holds the probes of the open windows, and takes them out when the budget is spent. That is done
// on a thread of its own, since the job goes on paying while the recorder is busy.
#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include "record/governor.h"
#include "record/link_closer.h"
#include "record/probe_programs.h"

namespace torchtrace {

enum class LinkGroup : uint8_t { kOps, kGpuCalls, kShimCalls };
using LinkGroups = std::map<LinkGroup, Links>;

class Pacer {
 public:
  // With no budget, a window never closes.
  Pacer(std::optional<double> budget, Nanos span, const ProbePrograms& programs,
        LinkCloser& closer);
  Pacer(const Pacer&) = delete;
  Pacer& operator=(const Pacer&) = delete;
  ~Pacer();

  // Its window is closed until Open.
  void Add(ProcessId process);
  void Remove(ProcessId process);

  // As in Governor.
  bool MayOpen(ProcessId process, Nanos cost);
  bool Spend(ProcessId process, Nanos cost, bool optional);
  void ChargeAll(Nanos cost);
  void SetStepCost(ProcessId process, StepCost cost);
  Nanos TakeSpent(ProcessId process);

  // From now on the probes report.
  void Open(ProcessId process, LinkGroups links, Nanos cost);
  // They go when the window closes, or at once if it has.
  void Keep(ProcessId process, LinkGroups links);
  void Close(ProcessId process, LinkGroup group);
  // Nothing while the window is open.
  std::optional<Nanos> ClosedAt(ProcessId process);

 private:
  using Window = std::optional<LinkGroups>;

  void Watch();
  void Check(ProcessId process, Window& window, Nanos now);
  void CloseAll(LinkGroups groups);

  const ProbePrograms& programs_;
  LinkCloser& closer_;
  std::mutex mutex_;  // For all that follows.
  std::condition_variable changed_;
  std::optional<Governor> governor_;
  std::map<ProcessId, Window> windows_;
  bool is_ending_ = false;
  std::thread watcher_;
};

}  // namespace torchtrace
