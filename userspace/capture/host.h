// What a process's resident memory is made of, in a capture and in a snapshot alike.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace torchtrace {

// docs/host-memory.md says how each is measured. Captures store these numbers.
enum class Part : uint8_t {
  kUnexplained = 0,
  kTensors = 1,
  kHeap = 2,
  kFreedHeap = 3,
  kPython = 4,
  kAnonymous = 5,
  kSharedMemory = 6,
  kFiles = 7,
  kStacks = 8,
};
inline constexpr size_t kPartCount = 9;

template <typename T>
struct ByPart {
  std::array<T, kPartCount> values{};

  // A part from a later version counts as unexplained.
  T& operator[](Part part) { return values[IndexOf(part)]; }
  T operator[](Part part) const { return values[IndexOf(part)]; }
  bool operator==(const ByPart&) const = default;

  static size_t IndexOf(Part part) {
    return static_cast<size_t>(part) < kPartCount ? static_cast<size_t>(part) : 0;
  }
};

struct Breakdown {
  ByPart<uint64_t> pss;  // A page that n processes share counts as 1/n.
  // Each page counts whole, so these do not move when another process forks, writes or exits.
  ByPart<uint64_t> rss;
  uint64_t inherited_bytes = 0;  // Private memory that is still shared since a fork.
  uint64_t swapped_bytes = 0;
  // Autograd's, in the heap.
  uint64_t nodes = 0;
  uint64_t node_bytes = 0;
  std::string allocator;  // Empty for glibc's, the only one whose heap can be walked.

  bool operator==(const Breakdown&) const = default;
};

// A cgroup's limit on memory.
struct MemoryLimit {
  std::string cgroup;
  uint64_t bytes = 0;       // 0 if there is none.
  uint64_t used_bytes = 0;  // Without the page cache, which gives way.

  bool operator==(const MemoryLimit&) const = default;
};

}  // namespace torchtrace
