#include "target/resident_reader.h"

#include <algorithm>

namespace torchtrace {

std::string_view ResidentReader::At(uint64_t address, size_t size) {
  constexpr uint64_t kLeastRead = 1024;
  constexpr uint64_t kLargestRead = 128 << 10;
  if (!buffered_.Contains(Range{address, address + size})) {
    const std::optional<Range> run = resident_.AtOrAfter(address);
    if (!run || run->start > address) return {};
    const bool follows = address >= buffered_.start && address < buffered_.end + kPageBytes;
    const uint64_t wanted =
        std::clamp(follows ? 2 * buffered_.size() : 0, std::max(kLeastRead, size), kLargestRead);
    buffered_ = {
        address,
        address + memory_.Read(address, std::min(wanted, run->end - address), buffer_).size()};
  }
  return std::string_view(buffer_).substr(address - buffered_.start,
                                          std::min(size, buffered_.end - address));
}

std::string ResidentReader::Peek(uint64_t address, size_t size) const {
  return resident_.Contains(address) ? memory_.Read(address, size) : "";
}

uint64_t ResidentReader::NextResident(uint64_t address) const {
  const std::optional<Range> run = resident_.AtOrAfter(address);
  return run ? std::max(address, run->start) : UINT64_MAX;
}

}  // namespace torchtrace
