// The samples of one job's last half minute or so, from which its findings on time come.
#pragma once

#include <array>
#include <map>
#include <vector>
#include "analysis/finding.h"
#include "analysis/thread_times.h"

namespace torchtrace {

class RecentTimes {
 public:
  static constexpr Nanos kPeriod = 30 * kSecond;

  explicit RecentTimes(Nanos now) : older_since_(now), newer_since_(now) {}

  void OnProcess(const ProcessStart& start);
  void OnProcessEnd(ProcessId process) { members_.erase(process); }
  void OnName(const ThreadName& name);
  void OnThreadEnd(ThreadId thread);
  void OnAllowance(const CpuAllowance& allowance);
  void OnSample(const Sample& sample, const StackFacts& facts);
  void AdvanceTo(Nanos now);

  bool empty() const { return members_.empty(); }
  std::vector<Finding> FindingsOf(ProcessId process, Nanos now,
                                  const Definitions& definitions) const;

 private:
  // What a new period must be told.
  struct Member {
    ProcessStart start;
    CpuAllowance allowance;
    std::map<uint32_t, ThreadName> names;
  };

  std::map<ProcessId, Member> members_;
  // Both get every sample, so that one always reaches back a whole period.
  std::array<ThreadTimes, 2> older_and_newer_;
  Nanos older_since_;
  Nanos newer_since_;
};

}  // namespace torchtrace
