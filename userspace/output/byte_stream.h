// Buffered writes to a descriptor or a string, gzipped or not.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/status.h"

namespace torchtrace {

enum class Compression { kNone, kGzip };

class ByteStream {
 public:
  ByteStream(int fd, Compression compression);
  // Appends to `bytes`, which must outlive it.
  ByteStream(std::string& bytes, Compression compression);
  ~ByteStream();

  // The first error is kept for Finish, and nothing is written after it.
  void Write(std::string_view bytes);
  // Without this, the last bytes are dropped.
  absl::Status Finish();

 private:
  class Deflater;

  using Outlet = std::function<absl::Status(std::string_view)>;

  ByteStream(Outlet outlet, Compression compression);
  void Flush(bool is_last);

  Outlet outlet_;
  std::unique_ptr<Deflater> deflater_;
  std::string buffer_;
  absl::Status status_;
};

}  // namespace torchtrace
