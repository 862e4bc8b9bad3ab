// Buffered reads of one mapping that keep to its resident pages.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/ranges.h"
#include "target/memory.h"

namespace torchtrace {

class ResidentReader {
 public:
  // Both must outlive it.
  ResidentReader(const ProcessMemory& memory, const RangeSet& resident)
      : memory_(memory), resident_(resident) {}

  // For a reader that moves forward through memory: it reads ahead, and further as that pays off.
  // Short or empty where pages are not resident. Valid until the next call.
  std::string_view At(uint64_t address, size_t size);
  // Reads no more than it is asked for.
  std::string Peek(uint64_t address, size_t size) const;
  // `address`, or the start of the next resident page.
  uint64_t NextResident(uint64_t address) const;

 private:
  const ProcessMemory& memory_;
  const RangeSet& resident_;
  std::string buffer_;
  Range buffered_;
};

}  // namespace torchtrace
