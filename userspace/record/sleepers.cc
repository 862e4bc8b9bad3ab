#include "record/sleepers.h"

#include <fmt/format.h>
#include <algorithm>
#include "record/kernel_clock.h"
#include "target/process.h"
#include "target/thread_stacks.h"

namespace torchtrace {
namespace {

constexpr Nanos kShortestSweepRest = 200 * kMillisecond;
constexpr Nanos kSweepRestPerCost = 200;

// Nothing unless it is asleep or stopped.
std::optional<std::string> SwitchesOfSleeper(pid_t pid, pid_t tid) {
  const std::string status =
      ReadFile(fmt::format("/proc/{}/task/{}/status", pid, tid)).value_or("");
  if (StatusField(status, "State").find_first_of("SDTt") != 0) return std::nullopt;
  return std::string(StatusField(status, "voluntary_ctxt_switches"));
}

}  // namespace

void Sleepers::Sweep(const TargetInfo& target, ProcessTranslator& translator, Nanos now) {
  const Nanos started = KernelNow();
  auto before = std::exchange(sleepers_, {});
  std::vector<pid_t> still_asleep;
  std::vector<pid_t> unread;
  for (const pid_t tid : ListIds(fmt::format("/proc/{}/task", target.pid))) {
    const std::optional<std::string> switches = SwitchesOfSleeper(target.pid, tid);
    if (!switches) continue;
    Sleeper& sleeper = sleepers_[tid] = {*switches};
    if (before[tid].switches != *switches) continue;
    sleeper.stack = before[tid].stack;
    still_asleep.push_back(tid);
    if (!sleeper.stack) unread.push_back(tid);
  }
  const Nanos listing_cost = KernelNow() - started;
  if (!unread.empty()) {
    for (const ThreadSnapshot& thread : ReadThreads(ProcessMemory(target.pid), target, unread)) {
      const auto tid = static_cast<pid_t>(thread.tid);
      if (SwitchesOfSleeper(target.pid, tid) == sleepers_[tid].switches)
        sleepers_[tid].stack = translator.DescribeSleeper(thread);
    }
  }
  for (const pid_t tid : still_asleep) {
    if (const std::optional<StackId> stack = sleepers_[tid].stack; stack && now > swept_at_)
      translator.OnSleep(tid, *stack, swept_at_, now);
  }
  swept_at_ = now;
  due_ = now + std::clamp(kSweepRestPerCost * listing_cost, kShortestSweepRest, 5 * kSecond);
}

}  // namespace torchtrace
