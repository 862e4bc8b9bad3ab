#include "output/byte_stream.h"

#include <zlib.h>

#include <array>

#include "base/file.h"

namespace torchtrace {
namespace {

constexpr size_t kBufferBytes = size_t{64} << 10;

}  // namespace

class ByteStream::Deflater {
 public:
  Deflater() {
    constexpr int kGzipWrapper = 16;
    constexpr int kMemoryLevel = 8;
    // A failure shows in the first deflate().
    deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + kGzipWrapper,
                 kMemoryLevel, Z_DEFAULT_STRATEGY);
  }
  Deflater(const Deflater&) = delete;
  Deflater& operator=(const Deflater&) = delete;
  ~Deflater() { deflateEnd(&stream_); }

  absl::Status WriteTo(const Outlet& outlet, std::string& bytes, bool is_last) {
    stream_.next_in = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_in = static_cast<uInt>(bytes.size());
    std::array<char, kBufferBytes> packed;
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(packed.data());
      stream_.avail_out = packed.size();
      if (deflate(&stream_, is_last ? Z_FINISH : Z_NO_FLUSH) == Z_STREAM_ERROR) {
        return Problem(absl::StatusCode::kResourceExhausted, "cannot compress: out of memory");
      }
      TT_RETURN_IF_ERROR(outlet({packed.data(), packed.size() - stream_.avail_out}));
    } while (stream_.avail_out == 0);
    return absl::OkStatus();
  }

 private:
  z_stream stream_{};
};

ByteStream::ByteStream(int fd, Compression compression)
    : ByteStream([fd](std::string_view part) { return WriteAll(fd, part); }, compression) {}

ByteStream::ByteStream(std::string& bytes, Compression compression)
    : ByteStream(
          [&bytes](std::string_view part) {
            bytes += part;
            return absl::OkStatus();
          },
          compression) {}

ByteStream::ByteStream(Outlet outlet, Compression compression)
    : outlet_(std::move(outlet)),
      deflater_(compression == Compression::kGzip ? std::make_unique<Deflater>() : nullptr) {}

ByteStream::~ByteStream() = default;

void ByteStream::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const std::string_view part = bytes.substr(0, kBufferBytes - buffer_.size());
    buffer_ += part;
    bytes.remove_prefix(part.size());
    if (buffer_.size() == kBufferBytes) Flush(/*is_last=*/false);
  }
}

absl::Status ByteStream::Finish() {
  Flush(/*is_last=*/true);
  return status_;
}

void ByteStream::Flush(bool is_last) {
  if (status_.ok())
    status_ = deflater_ ? deflater_->WriteTo(outlet_, buffer_, is_last) : outlet_(buffer_);
  buffer_.clear();
}

}  // namespace torchtrace
