#include "capture/reader.h"

#include <unistd.h>

#include <algorithm>

#include "capture/record_codec.h"
#include "capture/segment.h"

namespace torchtrace {
namespace {

class SegmentJoiner final : public RecordSink {
 public:
  SegmentJoiner(RecordSink& sink, ContentLimits limits) : sink_(sink), meter_(limits) {}

  absl::Status Add(const Segment& segment) {
    if (any_ && segment.sequence < next_sequence_) {
      sink_.Consume(
          Notice{"The file holds repeated segments or a second capture, which were left out."});
      return absl::OkStatus();
    }
    const bool continues = in_step_ && segment.sequence == next_sequence_;
    if (!continues && !any_) {
      sink_.Consume(FileGap{.time = segment.start, .cause = "its beginning is missing"});
    } else if (!continues) {
      Consume(FileGap{.time = end_,
                      .duration = std::max<Nanos>(segment.start - end_, 0),
                      .cause = "a part of it is damaged or missing"});
    }
    in_step_ = (continues || DecodeRun(segment.restated, *this).ok()) &&
               DecodeRun(segment.records, *this).ok();
    any_ = true;
    next_sequence_ = segment.sequence + 1;
    end_ = in_step_ ? segment.end : segment.start;
    return within_limits_;
  }

  absl::Status Finish() {
    if (!any_) {
      return Problem(absl::StatusCode::kDataLoss, "the capture has no intact segment",
                     "It was cut short or damaged, or the recorder was killed in its first second. "
                     "Copy it again, or record again.");
    }
    if (!saw_end_) {
      sink_.Consume(FileGap{
          .time = end_,
          .cause = "its end is missing (it was cut short, or the recorder did not finish)"});
    }
    return absl::OkStatus();
  }

  void Consume(const Record& record) override {
    if (within_limits_.ok()) within_limits_ = meter_.Count(record);
    if (!within_limits_.ok()) return;
    saw_end_ |= std::holds_alternative<CaptureEnd>(record);
    sink_.Consume(record);
  }

 private:
  RecordSink& sink_;
  ContentMeter meter_;
  absl::Status within_limits_;
  bool any_ = false;
  bool in_step_ = true;  // The sink's state is the writer's at the end of the last segment.
  bool saw_end_ = false;
  uint64_t next_sequence_ = 0;
  Nanos end_ = 0;
};

template <typename Visitor>
absl::Status ForEachSegment(int fd, Visitor visit) {
  SegmentScanner scanner(fd);
  TT_RETURN_IF_ERROR(scanner.ReadFileHeader());
  while (true) {
    TT_ASSIGN_OR_RETURN(const std::optional<Segment> segment, scanner.Next());
    if (!segment) return absl::OkStatus();
    TT_RETURN_IF_ERROR(visit(*segment));
  }
}

}  // namespace

absl::Status ReadCapture(int fd, RecordSink& sink, ContentLimits limits) {
  const off_t start = lseek(fd, 0, SEEK_CUR);
  SegmentJoiner joiner(sink, limits);
  // A ring that has come round starts with its newest segments, and the older ones follow those.
  std::optional<uint64_t> first;
  bool is_ring = false;
  TT_RETURN_IF_ERROR(ForEachSegment(fd, [&](const Segment& segment) {
    if (!first) is_ring = segment.sequence > 0 && start >= 0;
    first = first.value_or(segment.sequence);
    return !is_ring || segment.sequence < *first ? joiner.Add(segment) : absl::OkStatus();
  }));
  if (!is_ring) return joiner.Finish();
  lseek(fd, start, SEEK_SET);
  TT_RETURN_IF_ERROR(ForEachSegment(fd, [&](const Segment& segment) {
    return segment.sequence >= first ? joiner.Add(segment) : absl::OkStatus();
  }));
  return joiner.Finish();
}

}  // namespace torchtrace
