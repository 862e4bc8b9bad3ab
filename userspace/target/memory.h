// Reads another process's memory without stopping it.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/status.h"

namespace torchtrace {

inline constexpr uint64_t kWordBytes = sizeof(uint64_t);
inline constexpr uint64_t kPageBytes = 4096;

// What it gives may be changing, freed or hostile: bound everything that is derived from it.
// Copies share one descriptor, which stays with the program image that it was opened on.
class ProcessMemory {
 public:
  explicit ProcessMemory(pid_t pid);

  // Why nothing can be read, if so.
  absl::Status status() const { return file_->status(); }

  // Short if the range runs into memory that cannot be read.
  std::string Read(uint64_t address, size_t size) const;
  // The same, into a buffer that is used again.
  std::string_view Read(uint64_t address, size_t size, std::string& buffer) const;

  // 0 if it cannot be read.
  uint64_t Word(uint64_t address) const;

  // Nothing unless it ends within `limit` bytes.
  std::optional<std::string> CString(uint64_t address, size_t limit = 1024) const;

 private:
  std::shared_ptr<const absl::StatusOr<UniqueFd>> file_;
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
