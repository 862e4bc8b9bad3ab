// One look at a machine's memory: the kernel's totals, the cgroups and the processes.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/units.h"

namespace torchtrace {

// All in bytes. Signed, since most of their uses are differences.
struct SystemMemory {
  int64_t total = 0;
  int64_t free = 0;
  int64_t available = 0;
  int64_t swap_total = 0;
  int64_t swap_free = 0;
  int64_t anonymous = 0;
  int64_t cached = 0;  // With block devices' buffers, and with `shared`.
  int64_t shared = 0;
  int64_t swap_cached = 0;
  int64_t on_page_lists = 0;  // Active, inactive and unevictable.
  int64_t page_tables = 0;
  int64_t slab_reclaimable = 0;
  int64_t slab_unreclaimable = 0;
  int64_t stacks = 0;
  int64_t vmalloc = 0;
  int64_t percpu = 0;
  int64_t hugetlb = 0;
  int64_t compressed_swap = 0;
  int64_t gpu_drivers = 0;
  int64_t sockets = 0;
  int64_t free_lists = 0;

  int64_t used() const { return total - free; }
  int64_t unavailable() const { return total - available; }
};

// Each shared page is divided among the processes that map it, so these can be added up.
struct MemoryKinds {
  int64_t anonymous = 0;
  int64_t shared = 0;
  int64_t files = 0;
  int64_t page_tables = 0;
  int64_t swap = 0;

  int64_t resident() const { return anonymous + shared + files + page_tables; }

  MemoryKinds& operator+=(const MemoryKinds& other) {
    anonymous += other.anonymous;
    shared += other.shared;
    files += other.files;
    page_tables += other.page_tables;
    swap += other.swap;
    return *this;
  }
};

struct ProcessReading {
  int pid = 0;
  int parent = 0;
  uint64_t started = 0;  // Tells it from an earlier process with its PID.
  std::string command;
  std::string cgroup = "/";
  int64_t rss = 0;
  std::optional<MemoryKinds> kinds;  // Absent if they were refused, or have not been read yet.
  Nanos read_at = 0;                 // When `kinds` were.
  bool has_libtorch = false;
};

struct CgroupReading {
  std::optional<int64_t> charged;  // With the cgroups below it.
  int64_t held = 0;                // What of that is not reclaimable cache.
  std::optional<int64_t> limit;    // Its own.
};

struct MachineReading {
  Nanos time = 0;
  SystemMemory system;
  std::string scope = "/";
  // By path: the scope, those below it, and its ancestors for their limits.
  std::map<std::string, CgroupReading> cgroups;
  std::vector<ProcessReading> processes;  // Those in the scope.
  std::vector<std::string> warnings;
};

}  // namespace torchtrace
