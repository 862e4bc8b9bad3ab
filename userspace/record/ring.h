// The reading end of a BPF ring buffer.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "base/file.h"
#include "base/status.h"

struct ring_buffer;

namespace torchtrace {

class Ring {
 public:
  // Returns whether to read on.
  using Handler = absl::FunctionRef<bool(std::string_view event)>;

  static absl::StatusOr<std::unique_ptr<Ring>> Open(int map_fd);
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;
  ~Ring();

  int fd() const { return fd_; }

  // Stops early at an event that its probe has not finished writing.
  void Drain(Handler handler);
  bool IsEmpty() const { return !IsReadableNow(fd_); }

 private:
  explicit Ring(int fd) : fd_(fd) {}

  int fd_;
  ring_buffer* buffer_ = nullptr;
  Handler* handler_ = nullptr;
};

}  // namespace torchtrace
