// The cgroup limits on a process's memory, version 1 or 2.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "capture/host.h"

namespace torchtrace {

class MemoryLimits {
 public:
  MemoryLimits() = default;
  static MemoryLimits Of(pid_t pid);
  // From the texts of /proc/PID/cgroup and /proc/self/mountinfo.
  static MemoryLimits Find(std::string_view cgroups, std::string_view mounts);

  // The one with the least room left. Its `bytes` are 0 if there is none.
  MemoryLimit Tightest() const;
  // After a kill for want of memory, the one that was reached. With none, the machine ran out.
  MemoryLimit Reached() const;

 private:
  struct Level {
    std::string folder;
    MemoryLimit limit;  // As it was when found, for a cgroup may go with its last process.
  };

  bool is_version_1_ = false;
  std::vector<Level> levels_;  // Innermost first, and only those with a limit.
};

}  // namespace torchtrace
