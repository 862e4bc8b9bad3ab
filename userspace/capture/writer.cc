#include "capture/writer.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/file.h"

namespace torchtrace {

CaptureWriter::CaptureWriter(int fd, SegmentLimits limits) : fd_(fd), limits_(limits) {
  // A ring needs several segments, since the one that is being replaced is lost.
  if (limits.ring_bytes > 0) limits_.bytes = std::min(limits.bytes, limits.ring_bytes / 4);
  Write(EncodeFileHeader());
}

void CaptureWriter::Consume(const Record& record) {
  // The encoder puts a definition in each segment that uses it, and in no other.
  if (definitions_.Add(record)) return;
  if (const auto* info = std::get_if<CaptureInfo>(&record)) segment_.start = info->time;
  std::visit(
      [&](const auto& typed) {
        if constexpr (requires { typed.time; }) segment_.end = std::max(segment_.end, typed.time);
      },
      record);
  encoder_.Append(record);
  state_.Update(record);
  if (encoder_.size() >= limits_.bytes || std::holds_alternative<CaptureEnd>(record)) Flush();
}

void CaptureWriter::AdvanceTo(Nanos time) {
  segment_.end = std::max(segment_.end, time);
  if (segment_.end - segment_.start >= limits_.duration) Flush();
}

absl::StatusOr<std::string> CaptureWriter::EndingForCopy() {
  Flush();
  TT_RETURN_IF_ERROR(status_);
  Segment last = segment_;
  encoder_.Append(CaptureEnd{last.end});
  last.records = encoder_.TakeRun();
  return EncodeSegment(last);
}

void CaptureWriter::Flush() {
  segment_.records = encoder_.TakeRun();
  Write(EncodeSegment(segment_));
  state_.Restate(segment_.end, encoder_);
  segment_ = {.sequence = segment_.sequence + 1,
              .start = segment_.end,
              .end = segment_.end,
              .restated = encoder_.TakeRun()};
}

void CaptureWriter::Write(const absl::StatusOr<std::string>& bytes) {
  // While this waits, the probes stay in and nothing drains them.
  constexpr int kPatienceMs = 2000;
  if (status_.ok() && bytes.ok()) MakeRoom(bytes->size());
  if (status_.ok()) status_ = bytes.ok() ? WriteAll(fd_, *bytes, kPatienceMs) : bytes.status();
  if (!status_.ok()) return;
  bytes_written_ += bytes->size();
  position_ += bytes->size();
  file_size_ = std::max(file_size_, position_);
}

void CaptureWriter::MakeRoom(size_t bytes) {
  if (limits_.ring_bytes == 0 || position_ + bytes <= limits_.ring_bytes) return;
  // What is left of the round before last would come out of order.
  if (ftruncate(fd_, static_cast<off_t>(position_)) != 0 ||
      lseek(fd_, kFileHeaderBytes, SEEK_SET) < 0)
    status_ = SystemError(errno, "cannot go back to the start of the file");
  file_size_ = std::exchange(position_, kFileHeaderBytes);
}

}  // namespace torchtrace
