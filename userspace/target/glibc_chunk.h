// The header that glibc's malloc puts before each block. It has not changed since glibc 2.3.
#pragma once

#include <cstdint>
#include <string_view>

#include "target/memory.h"

namespace torchtrace {

inline constexpr uint64_t kChunkAlignment = 16;
inline constexpr uint64_t kChunkHeaderBytes = 16;
inline constexpr uint64_t kSmallestChunk = 32;

struct ChunkHeader {
  uint64_t previous_size = 0;  // Only if the chunk before is free. Otherwise it is that one's data.
  uint64_t size_and_flags = 0;

  uint64_t size() const { return size_and_flags & ~uint64_t{7}; }
  bool previous_in_use() const { return (size_and_flags & 1) != 0; }
  bool is_mapped() const { return (size_and_flags & 2) != 0; }
  bool starts_own_mapping() const {
    return previous_size == 0 && size_and_flags % kPageBytes == 2 && size() > 0;
  }
};

inline ChunkHeader ChunkHeaderAt(std::string_view bytes, size_t offset) {
  return ValueAt<ChunkHeader>(bytes, offset);
}

}  // namespace torchtrace
