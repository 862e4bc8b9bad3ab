// Buffered writes to a descriptor, gzipped or not.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/status.h"

namespace torchtrace {

enum class Compression { kNone, kGzip };

class ByteStream {
 public:
  ByteStream(int fd, Compression compression);
  ~ByteStream();

  // The first error is kept for Finish, and nothing is written after it.
  void Write(std::string_view bytes);
  // Without this, the last bytes are dropped.
  absl::Status Finish();

 private:
  class Deflater;

  void Flush(bool is_last);

  int fd_;
  std::unique_ptr<Deflater> deflater_;
  std::string buffer_;
  absl::Status status_;
};

}  // namespace torchtrace
