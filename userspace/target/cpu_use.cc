#include "target/cpu_use.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <thread>

#include <fmt/format.h>
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "analysis/cgroup_path.h"
#include "base/file.h"
#include "target/cgroup_tree.h"

namespace torchtrace {

CpuAllowance ReadCpuAllowance(pid_t pid) {
  CpuAllowance allowance;
  std::array<cpu_set_t, 8> affinity{};  // One set has room for only 1,024.
  if (sched_getaffinity(pid, sizeof affinity, affinity.data()) == 0)
    allowance.processors = CPU_COUNT_S(sizeof affinity, affinity.data());
  static const std::optional<CgroupTree> tree = CgroupTree::OfThisProcess("/proc", "cpu");
  if (!tree) return allowance;
  const std::string memberships = ReadFile(fmt::format("/proc/{}/cgroup", pid)).value_or("");
  for (std::string path = tree->PathIn(memberships);; path = ParentCgroup(path)) {
    const std::optional<int64_t> quota = tree->QuotaOf(path);
    if (quota && (allowance.quota == 0 || *quota < allowance.quota)) {
      allowance.quota = static_cast<uint32_t>(*quota);
      allowance.cgroup = path;
    }
    if (path == "/") return allowance;
  }
}

unsigned IdleProcessors() {
  // LOAD LOAD LOAD RUNNING/ALL PID
  const std::vector<std::string> words =
      absl::StrSplit(ReadFile("/proc/loadavg").value_or(""), absl::ByAnyChar(" /"));
  const unsigned processors = std::thread::hardware_concurrency();
  unsigned running = 0;
  if (words.size() < 4 || !absl::SimpleAtoi(words[3], &running)) return 0;
  return processors - std::min(processors, running);
}

Nanos CpuTimeOf(pid_t pid) {
  clockid_t clock = 0;
  timespec used{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0) return 0;
  return used.tv_sec * kSecond + used.tv_nsec;
}

}  // namespace torchtrace
