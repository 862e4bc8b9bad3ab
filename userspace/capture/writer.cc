#include "capture/writer.h"

#include <algorithm>

#include "base/file.h"

namespace torchtrace {

CaptureWriter::CaptureWriter(int fd, SegmentLimits limits) : fd_(fd), limits_(limits) {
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
  if (status_.ok()) status_ = bytes.ok() ? WriteAll(fd_, *bytes, kPatienceMs) : bytes.status();
  if (status_.ok()) bytes_written_ += bytes->size();
}

}  // namespace torchtrace
