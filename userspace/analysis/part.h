// The words for the parts of a process's memory.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/saturating.h"
#include "capture/host.h"

namespace torchtrace {

struct PartName {
  Part part;
  std::string_view key;  // In JSON.
  std::string_view words;
  char letter;  // In a chart.
};

// In the order in which outputs list them.
inline constexpr std::array<PartName, kPartCount> kParts = {{
    {Part::kTensors, "tensors", "tensors", 'T'},
    {Part::kHeap, "heap", "other live heap", 'H'},
    {Part::kFreedHeap, "freed_heap", "freed but resident", 'F'},
    {Part::kPython, "python", "Python's arenas", 'P'},
    {Part::kAnonymous, "anonymous", "other anonymous mappings", 'M'},
    {Part::kSharedMemory, "shared_memory", "shared memory", 'S'},
    {Part::kFiles, "files", "files and libraries", 'L'},
    {Part::kStacks, "stacks", "stacks", 'K'},
    {Part::kUnexplained, "unexplained", "unexplained", '?'},
}};

inline std::string_view WordsFor(Part part) {
  for (const PartName& name : kParts) {
    if (name.part == part) return name.words;
  }
  return kParts.back().words;
}

inline uint64_t TotalOf(const ByPart<uint64_t>& bytes) {
  uint64_t total = 0;
  for (const uint64_t part : bytes.values) total = SaturatingAdd(total, part);
  return total;
}

}  // namespace torchtrace
