// Streams records to a capture file, a segment at a time.
#pragma once

#include <cstdint>

#include "base/status.h"
#include "capture/definitions.h"
#include "capture/record_codec.h"
#include "capture/records.h"
#include "capture/segment.h"
#include "capture/stream_state.h"

namespace torchtrace {

inline constexpr uint64_t kSmallestRing = 1'000'000;

struct SegmentLimits {
  size_t bytes = size_t{1} << 20;
  Nanos duration = kSecond;  // Also the most that is lost if the tracer is killed.
  // If not 0, the file grows no larger: new segments then replace the oldest. It must be seekable.
  uint64_t ring_bytes = 0;
};

class CaptureWriter final : public RecordSink {
 public:
  // Writes the file header. `fd` must outlive the writer.
  explicit CaptureWriter(int fd, SegmentLimits limits = {});

  // The first record must be CaptureInfo. CaptureEnd writes the last segment.
  void Consume(const Record& record) override;

  // Says that all records before `time` have been given, so that a quiet job's are written too.
  void AdvanceTo(Nanos time);

  // Writes what it holds. A copy of the file is then a whole capture once the result is appended.
  absl::StatusOr<std::string> EndingForCopy();

  // After the first failure nothing more is written.
  const absl::Status& status() const { return status_; }
  uint64_t bytes_written() const { return bytes_written_; }
  uint64_t file_size() const { return file_size_; }

 private:
  void Flush();
  void MakeRoom(size_t bytes);
  void Write(const absl::StatusOr<std::string>& bytes);

  int fd_;
  SegmentLimits limits_;
  absl::Status status_;
  uint64_t bytes_written_ = 0;
  uint64_t position_ = 0;
  uint64_t file_size_ = 0;
  Definitions definitions_;
  StreamState state_;
  RecordEncoder encoder_{definitions_};
  Segment segment_;
};

}  // namespace torchtrace
