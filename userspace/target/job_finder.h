// Finds the PyTorch processes of a machine or a cgroup, from /proc alone.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "target/cgroup.h"

namespace torchtrace {

struct Sighting {
  std::set<pid_t> in_scope;
  std::vector<pid_t> with_libtorch;
};

class JobFinder {
 public:
  explicit JobFinder(std::optional<Cgroup> cgroup) : cgroup_(std::move(cgroup)) {}

  // Reads the maps only of processes that are new or have loaded code since the last look.
  Sighting Look();

 private:
  struct Seen {
    std::string code_size;
    bool has_libtorch = false;
  };

  std::optional<Cgroup> cgroup_;
  std::map<pid_t, Seen> seen_;
};

}  // namespace torchtrace
