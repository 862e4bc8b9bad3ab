// Reads the memory figures of all processes, again and again, at a bounded cost.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "analysis/machine_reading.h"

namespace torchtrace {

Nanos SteadyNow();
Nanos OwnCpuTime();

class ProcessSurvey {
 public:
  // Turns the text of a /proc/PID/cgroup into a path.
  using CgroupOf = std::function<std::string(std::string_view)>;

  ProcessSurvey(std::string proc, CgroupOf cgroup_of)
      : proc_(std::move(proc)), cgroup_of_(std::move(cgroup_of)) {}

  // Adds the processes in the reading's scope. PSS costs a walk of a process's page tables, so once
  // `budget` of CPU time is spent the rest keep their last figures.
  void Read(std::optional<Nanos> budget, MachineReading& reading);

 private:
  struct Known {
    ProcessReading reading;
    std::string name;
    Nanos visited_at = 0;
    int64_t rss_at_visit = 0;
    int64_t code_size = -1;  // While it stays the same, no library has been loaded.
    bool refused = false;
  };

  std::string Text(int pid, std::string_view file, size_t limit = size_t{1} << 20) const;
  void List();
  void Visit(Known& process, const std::string& scope) const;

  std::string proc_;
  CgroupOf cgroup_of_;
  std::map<int, Known> known_;
};

}  // namespace torchtrace
