// The cgroup limits on a process's memory, version 1 or 2.
#pragma once

#include <sys/types.h>

#include <string_view>
#include <vector>

#include "capture/host.h"
#include "target/cgroup_tree.h"

namespace torchtrace {

class MemoryLimits {
 public:
  MemoryLimits() = default;
  static MemoryLimits Of(pid_t pid);
  // `memberships` is the text of /proc/PID/cgroup.
  MemoryLimits(CgroupTree tree, std::string_view memberships);

  // The one with the least room left. Its `bytes` are 0 if there is none.
  MemoryLimit Tightest() const;
  // After a kill for want of memory, the one that was reached. With none, the machine ran out.
  MemoryLimit Reached() const;

 private:
  CgroupTree tree_;
  // As they were when read, for a cgroup may go with its last process.
  std::vector<MemoryLimit> limits_;
};

}  // namespace torchtrace
