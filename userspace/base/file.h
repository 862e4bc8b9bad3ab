// Owned file descriptors, and whole reads and writes.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"

namespace torchtrace {

class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    other.Close();
    return *this;
  }
  ~UniqueFd() { Close(); }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  void Close();
  // Somebody else will close it.
  void Release() { fd_ = -1; }

 private:
  int fd_ = -1;
};

absl::StatusOr<UniqueFd> OpenForReading(const std::string& path);

// Appends to `buffer` until it has grown by `count` bytes or the input ends.
absl::Status ReadUpTo(int fd, size_t count, std::string& buffer);

// The first `limit` bytes of a file.
absl::StatusOr<std::string> ReadFile(const std::string& path, size_t limit = size_t{1} << 20);

// Gives up if a non-blocking `fd` takes nothing for `patience_ms`. -1 waits for ever.
absl::Status WriteAll(int fd, std::string_view data, int patience_ms = -1);

bool IsReadableNow(int fd);
bool IsWritableNow(int fd);

}  // namespace torchtrace
