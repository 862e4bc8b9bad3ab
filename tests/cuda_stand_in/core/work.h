#pragma once

#include <array>
#include <cstdint>

namespace cuda_stand_in {

enum class WorkKind : uint8_t { kKernel, kCopy, kSet, kSync };

// Something that a device runs, or a wait for one. gpu_stand_in.py mirrors the layout.
struct Work {
  const char* name;  // Of a kernel. It is never freed.
  uint64_t start;
  uint64_t duration;
  uint64_t bytes;
  uint32_t correlation;
  uint32_t device;
  uint32_t peer_device;  // Where a copy between devices goes.
  uint32_t stream;
  uint32_t graph;
  uint32_t graph_node;
  std::array<uint32_t, 3> grid;
  std::array<uint32_t, 3> block;
  uint32_t shared_memory;
  WorkKind kind;
  uint8_t subtype;      // A CUpti_ActivityMemcpyKind or CUpti_ActivitySynchronizationType.
  uint8_t source;       // A CUpti_ActivityMemoryKind.
  uint8_t destination;  // The same.

  uint64_t end() const { return start + duration; }
};

}  // namespace cuda_stand_in
