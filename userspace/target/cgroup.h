// The processes of a cgroup, version 1 or 2.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/status.h"

namespace torchtrace {

class Cgroup {
 public:
  // `path` is the cgroup's folder, or its name as /proc/PID/cgroup gives it.
  static absl::StatusOr<Cgroup> Open(const std::string& path);

  // Those of the cgroups below it too.
  std::vector<pid_t> Processes() const;

 private:
  explicit Cgroup(std::vector<std::string> folders) : folders_(std::move(folders)) {}

  std::vector<std::string> folders_;  // Version 1 has one for each controller.
};

}  // namespace torchtrace
