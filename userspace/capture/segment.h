// The capture file's framing: its header, and checksummed, compressed segments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/status.h"
#include "base/units.h"

namespace torchtrace {

inline constexpr uint32_t kFormatVersion = 1;
inline constexpr size_t kFileHeaderBytes = 16;
// The most that a segment may hold before compression.
inline constexpr size_t kMaxSegmentBytes = size_t{64} << 20;

struct Segment {
  uint64_t sequence = 0;
  Nanos start = 0;
  Nanos end = 0;
  std::string restated;  // A run of records that rebuilds the state at `start`.
  std::string records;
};

std::string EncodeFileHeader(uint32_t version = kFormatVersion);
absl::StatusOr<std::string> EncodeSegment(const Segment& segment);

// Reads a file's intact segments in order, from a pipe as well, and steps over all else.
class SegmentScanner {
 public:
  explicit SegmentScanner(int fd) : fd_(fd) {}

  // Fails if the file is no capture, or is in a format newer than this program.
  absl::Status ReadFileHeader();

  // Nothing at the end of the file, or once there has been too much damage to look further.
  absl::StatusOr<std::optional<Segment>> Next();

 private:
  // False if the file ends before `count` unread bytes are buffered.
  absl::StatusOr<bool> Fill(size_t count);
  std::string_view Unread() const { return std::string_view(buffer_).substr(position_); }
  void SkipToNextMarker();

  int fd_;
  std::string buffer_;
  size_t position_ = 0;
  uint64_t damaged_bytes_ = 0;  // As the headers of damaged segments give them.
};

}  // namespace torchtrace
