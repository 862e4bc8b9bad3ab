#include "capture/segment.h"

#include <fmt/format.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>

#include "base/file.h"
#include "capture/record_codec.h"

namespace torchtrace {
namespace {

static_assert(std::endian::native == std::endian::little, "headers are copied as they lie");

constexpr std::string_view kFileMagic = "\x89TTRACE\n";
constexpr std::string_view kSegmentMarker = "\x89TTS";
constexpr int kCompressionLevel = 1;

struct FileHeader {
  char magic[8];
  uint32_t version;
  uint32_t checksum;
};
static_assert(sizeof(FileHeader) == kFileHeaderBytes);

struct SegmentHeader {
  char marker[4];
  uint32_t compressed_bytes;
  uint32_t restated_bytes;
  uint32_t record_bytes;
  uint64_t sequence;
  int64_t start;
  int64_t end;
  uint32_t body_checksum;
  uint32_t checksum;
};
static_assert(sizeof(SegmentHeader) == 48);

uint32_t Checksum(std::string_view bytes) {
  return static_cast<uint32_t>(
      crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

template <typename Header>
std::string_view BytesOf(const Header& header) {
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

template <typename Header>
uint32_t ChecksumOf(const Header& header) {
  return Checksum(BytesOf(header).substr(0, offsetof(Header, checksum)));
}

template <typename Header>
Header HeaderAt(std::string_view bytes) {
  Header header;
  std::memcpy(&header, bytes.data(), sizeof header);
  return header;
}

bool IsSound(const SegmentHeader& header) {
  return BytesOf(header).starts_with(kSegmentMarker) && header.checksum == ChecksumOf(header) &&
         size_t{header.restated_bytes} + header.record_bytes <= kMaxSegmentBytes &&
         header.compressed_bytes <= ZSTD_compressBound(kMaxSegmentBytes) && header.start >= 0 &&
         header.start <= header.end && header.end <= kMaxTime;
}

std::optional<Segment> DecodeBody(const SegmentHeader& header, std::string_view body) {
  if (Checksum(body) != header.body_checksum) return std::nullopt;
  std::string plain(size_t{header.restated_bytes} + header.record_bytes, '\0');
  if (ZSTD_decompress(plain.data(), plain.size(), body.data(), body.size()) != plain.size()) {
    return std::nullopt;
  }
  Segment segment{.sequence = header.sequence,
                  .start = header.start,
                  .end = header.end,
                  .restated = plain.substr(0, header.restated_bytes)};
  segment.records = std::move(plain.erase(0, header.restated_bytes));
  return segment;
}

}  // namespace

std::string EncodeFileHeader(uint32_t version) {
  FileHeader header{.version = version};
  kFileMagic.copy(header.magic, sizeof header.magic);
  header.checksum = ChecksumOf(header);
  return std::string(BytesOf(header));
}

absl::StatusOr<std::string> EncodeSegment(const Segment& segment) {
  const std::string plain = segment.restated + segment.records;
  if (plain.size() > kMaxSegmentBytes) {
    return Problem(absl::StatusCode::kResourceExhausted, "a segment is too large to store");
  }
  std::string body(ZSTD_compressBound(plain.size()), '\0');
  const size_t size =
      ZSTD_compress(body.data(), body.size(), plain.data(), plain.size(), kCompressionLevel);
  if (ZSTD_isError(size) != 0) return Problem(absl::StatusCode::kInternal, ZSTD_getErrorName(size));
  body.resize(size);
  SegmentHeader header{.compressed_bytes = static_cast<uint32_t>(size),
                       .restated_bytes = static_cast<uint32_t>(segment.restated.size()),
                       .record_bytes = static_cast<uint32_t>(segment.records.size()),
                       .sequence = segment.sequence,
                       .start = segment.start,
                       .end = segment.end,
                       .body_checksum = Checksum(body)};
  kSegmentMarker.copy(header.marker, sizeof header.marker);
  header.checksum = ChecksumOf(header);
  return std::string(BytesOf(header)) + body;
}

absl::Status SegmentScanner::ReadFileHeader() {
  TT_ASSIGN_OR_RETURN(const bool whole, Fill(sizeof(FileHeader)));
  if (!whole || !Unread().starts_with(kFileMagic)) {
    return Problem(absl::StatusCode::kInvalidArgument,
                   Unread().empty() ? "the file is empty" : "the file is not a torchtrace capture",
                   "Give the .ttrace file that `torchtrace -p PID` wrote.");
  }
  const auto header = HeaderAt<FileHeader>(Unread());
  if (header.checksum != ChecksumOf(header)) {
    return Problem(absl::StatusCode::kDataLoss, "the capture's header is damaged",
                   "Copy the file again from where it was recorded.");
  }
  if (header.version > kFormatVersion) {
    return Problem(absl::StatusCode::kUnimplemented,
                   fmt::format("the capture has format version {}, and this torchtrace reads up "
                               "to version {}",
                               header.version, kFormatVersion),
                   "Open it with a torchtrace as new as the one that recorded it.");
  }
  position_ += sizeof header;
  return absl::OkStatus();
}

absl::StatusOr<std::optional<Segment>> SegmentScanner::Next() {
  // Each header can cost a whole segment's work, and a file could be nothing but headers.
  constexpr uint64_t kMaxDamagedBytes = uint64_t{1} << 30;
  while (damaged_bytes_ < kMaxDamagedBytes) {
    TT_ASSIGN_OR_RETURN(const bool has_header, Fill(sizeof(SegmentHeader)));
    if (!has_header) return std::nullopt;
    if (const auto header = HeaderAt<SegmentHeader>(Unread()); IsSound(header)) {
      const size_t size = sizeof header + header.compressed_bytes;
      TT_RETURN_IF_ERROR(Fill(size).status());
      if (auto segment =
              DecodeBody(header, Unread().substr(sizeof header, header.compressed_bytes))) {
        position_ += std::min(size, Unread().size());
        return segment;
      }
      damaged_bytes_ += size + header.restated_bytes + header.record_bytes;
    }
    SkipToNextMarker();
  }
  return std::nullopt;
}

absl::StatusOr<bool> SegmentScanner::Fill(size_t count) {
  constexpr size_t kReadAheadBytes = size_t{256} << 10;
  if (Unread().size() >= count) return true;
  buffer_.erase(0, std::exchange(position_, 0));
  TT_RETURN_IF_ERROR(ReadUpTo(fd_, std::max(count - buffer_.size(), kReadAheadBytes), buffer_));
  return buffer_.size() >= count;
}

void SegmentScanner::SkipToNextMarker() {
  // With no marker in sight, the last bytes stay: they may be the start of one.
  position_ +=
      std::min(Unread().find(kSegmentMarker, 1), Unread().size() - kSegmentMarker.size() + 1);
}

}  // namespace torchtrace
