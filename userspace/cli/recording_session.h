// Sends a recording's records to the file and to the report, and keeps the user informed.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/report.h"
#include "capture/writer.h"
#include "cli/commands.h"
#include "cli/output_file.h"
#include "record/recorder.h"

namespace torchtrace {

class RecordingSession final : public RecordSink, public RecordingObserver {
 public:
  // `command` must outlive the session.
  static absl::StatusOr<std::unique_ptr<RecordingSession>> Create(const RecordCommand& command,
                                                                  const RecordingLimits& limits,
                                                                  const std::string& path);

  void Consume(const Record& record) override;
  void OnWaiting() override;
  absl::Status OnLive(const std::vector<const Process*>& traced) override;
  absl::Status OnProgress(const Progress& progress) override;
  bool HasEnough() const override;

  // Prints the table, even if the file could not be finished. Gives the first error.
  absl::Status Conclude(absl::Status outcome);

 private:
  RecordingSession(const RecordCommand& command, const RecordingLimits& limits,
                   std::unique_ptr<OutputFile> file);

  absl::Status FileStatus() const;
  absl::Status PrintTable();

  const RecordCommand& command_;
  RecordingLimits limits_;
  std::unique_ptr<OutputFile> file_;
  CaptureWriter writer_;
  // Selecting steps takes a second reading, which an output such as a FIFO cannot give.
  UniqueFd spool_;
  std::optional<CaptureWriter> spool_writer_;
  ReportBuilder builder_;
  Nanos next_status_ = 0;
};

}  // namespace torchtrace
