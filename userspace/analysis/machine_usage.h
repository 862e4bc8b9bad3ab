// Turns readings of a machine into trees of cgroups and processes, with rates and time left.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "analysis/machine_parts.h"
#include "analysis/machine_reading.h"
#include "analysis/rate_tracker.h"

namespace torchtrace {

// The sum of some processes. Rates, here and below, are in bytes per second.
struct ProcessSum {
  MemoryKinds kinds;
  size_t read = 0;
  size_t unread = 0;
  size_t with_libtorch = 0;
  std::optional<double> rate;
};

struct ProcessUsage {
  ProcessReading reading;
  std::string id;
  std::optional<double> rate;
  ProcessSum tree;  // It, and its descendants in the same cgroup.
  std::vector<size_t> children;
};

struct CgroupUsage {
  std::string path;
  std::string container;
  CgroupReading reading;
  std::optional<double> held_rate;
  ProcessSum tree;               // With the cgroups below it.
  std::optional<int64_t> limit;  // The lowest of its own and its ancestors'.
  std::string limit_from;
  std::optional<Nanos> time_left;  // Until the first of those limits is reached.
  std::string time_left_from;
  std::vector<size_t> children;
  std::vector<size_t> processes;  // The roots of its process trees.
};

struct MachineUsage {
  Nanos time = 0;
  SystemMemory system;
  std::vector<MachinePart> parts;
  std::optional<double> rate;        // Of the memory that is not available.
  std::optional<Nanos> time_left;    // Until none is.
  std::vector<CgroupUsage> cgroups;  // The scope first, and parents before their children.
  std::vector<ProcessUsage> processes;
  std::vector<std::string> warnings;

  int64_t unexplained() const { return parts.back().bytes; }
};

class MachineTracker {
 public:
  MachineUsage Add(MachineReading reading);

 private:
  RateTracker rates_;
};

}  // namespace torchtrace
