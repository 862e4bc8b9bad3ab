#include "analysis/recent_times.h"

#include <utility>
#include "analysis/time_findings.h"

namespace torchtrace {

void RecentTimes::OnProcess(const ProcessStart& start) {
  members_[start.process].start = start;
  for (ThreadTimes& times : older_and_newer_) times.OnProcess(start);
}

void RecentTimes::OnName(const ThreadName& name) {
  members_[name.thread.process].names[name.thread.tid] = name;
  for (ThreadTimes& times : older_and_newer_) times.OnName(name);
}

void RecentTimes::OnThreadEnd(ThreadId thread) { members_[thread.process].names.erase(thread.tid); }

void RecentTimes::OnAllowance(const CpuAllowance& allowance) {
  members_[allowance.process].allowance = allowance;
  for (ThreadTimes& times : older_and_newer_) times.OnAllowance(allowance);
}

void RecentTimes::OnSample(const Sample& sample, const StackFacts& facts) {
  for (ThreadTimes& times : older_and_newer_) times.OnSample(sample, facts);
}

void RecentTimes::AdvanceTo(Nanos now) {
  if (now - newer_since_ < kPeriod) return;
  auto& [older, newer] = older_and_newer_;
  older = std::exchange(newer, {});
  older_since_ = std::exchange(newer_since_, now);
  for (const auto& [id, member] : members_) {
    newer.OnProcess(member.start);
    newer.OnAllowance(member.allowance);
    for (const auto& [tid, name] : member.names) newer.OnName(name);
  }
}

std::vector<Finding> RecentTimes::FindingsOf(ProcessId process, Nanos now,
                                             const Definitions& definitions) const {
  constexpr Nanos kLeastTime = 5 * kSecond;
  if (now - older_since_ < kLeastTime) return {};
  return FindLostTime(older_and_newer_.front(), definitions, process);
}

}  // namespace torchtrace
