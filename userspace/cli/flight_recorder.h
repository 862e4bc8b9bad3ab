// The agent's folder: a capture of the latest minutes, and the copies that were saved of it.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include "capture/writer.h"
#include "cli/output_file.h"

namespace torchtrace {

class FlightRecorder final : public RecordSink {
 public:
  // Saves with this reason are the first to make room for others.
  static constexpr std::string_view kRoutine = "renewal";

  // Makes the folder and takes it for itself. What an agent that died left there is saved.
  static absl::StatusOr<std::unique_ptr<FlightRecorder>> Open(const std::string& folder,
                                                              uint64_t ring_bytes,
                                                              uint64_t disk_bytes);

  // For each recording, before its first record.
  absl::Status Begin();
  void Consume(const Record& record) override;
  void AdvanceTo(Nanos time);
  // After a failure, nothing more of this recording is written.
  absl::Status status() const;

  // Both give the path. This one leaves the recording running.
  absl::StatusOr<std::string> SaveCopy(std::string_view reason);
  // After the last record.
  absl::StatusOr<std::string> SaveRing(std::string_view reason);
  void DropRing();

 private:
  FlightRecorder(std::string path, UniqueFd folder, uint64_t ring_bytes, uint64_t disk_bytes)
      : path_(std::move(path)),
        folder_(std::move(folder)),
        ring_bytes_(ring_bytes),
        disk_bytes_(disk_bytes) {}

  std::string FreeName(std::string_view reason) const;
  // Deletes saves until the ring and so many bytes more fit the limit.
  void MakeRoom(uint64_t bytes) const;

  std::filesystem::path path_;
  UniqueFd folder_;
  uint64_t ring_bytes_;
  uint64_t disk_bytes_;
  std::unique_ptr<OutputFile> ring_;
  std::optional<CaptureWriter> writer_;
  absl::Status began_;
};

}  // namespace torchtrace
