// Reads another process's memory without stopping it.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

namespace torchtrace {

// What it gives may be changing, freed or hostile: bound everything that is derived from it.
class ProcessMemory {
 public:
  explicit ProcessMemory(pid_t pid) : pid_(pid) {}

  // Short if the range runs into memory that cannot be read.
  std::string Read(uint64_t address, size_t size) const;

  // 0 if it cannot be read.
  uint64_t Word(uint64_t address) const;

  // Nothing unless it ends within `limit` bytes.
  std::optional<std::string> CString(uint64_t address, size_t limit = 1024) const;

 private:
  pid_t pid_;
};

// 0 if `bytes` is too short.
template <typename T = uint64_t>
T ValueAt(std::string_view bytes, size_t offset) {
  T value{};
  if (offset <= bytes.size() && bytes.size() - offset >= sizeof value)
    std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

}  // namespace torchtrace
