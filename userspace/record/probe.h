// The kinds of uprobe, and the places in a file that get them.
#pragma once

#include <cstdint>

namespace torchtrace {

// In the order of attaching: whatever ends a thing goes in before what begins it.
enum class Probe : uint8_t {
  kLibraryLoad,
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
  kRegionEnd,
  kLabelMade,
  kOpExit,
  kOpEnter,
  kHeapFree,
  kHeapReturn,
  kHeapUretprobe,
  kHeapCall,
};

struct Site {
  uint64_t file_offset = 0;
  uint32_t payload = 0;  // Comes back in the site's events.
};

}  // namespace torchtrace
