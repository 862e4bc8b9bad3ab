// The kinds of uprobe, and the places in a file that get them.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <vector>

#include "record/link.h"

namespace torchtrace {

// In the order of attaching: whatever ends a thing goes in before what begins it.
enum class Probe : uint8_t {
  kLibraryLoad,
  kShimBatch,
  kCatch,
  kReporterDelete,
  kFreeCpu,
  kExternalFree,
  kAllocCpuReturn,
  kStorageBirth,
  kArrayFreed,
  kArrayMade,
  kNodeMade,
  kLabelEnd,
  kSpanEnd,
  kLabelMade,
  kOpExit,
  kOpEnter,
  kBeat,
  kHeapFree,
  kHeapReturn,
  kHeapUretprobe,
  kHeapCall,
};

struct Site {
  uint64_t file_offset = 0;
  uint32_t payload = 0;  // Comes back in the site's events.

  auto operator<=>(const Site&) const = default;
};

using Sites = std::map<Probe, std::vector<Site>>;

}  // namespace torchtrace
