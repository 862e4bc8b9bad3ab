// Where an export goes. Nothing is there, and nothing older is lost, until it is kept.
#pragma once

#include <memory>
#include <string>
#include <utility>

#include "base/status.h"
#include "cli/output_file.h"
#include "output/byte_stream.h"
#include "output/tensorboard.h"

namespace torchtrace {

inline constexpr std::string_view kStandardOutput = "-";

class ExportFile final : public PendingFile {
 public:
  static absl::StatusOr<std::unique_ptr<ExportFile>> Create(const std::string& path,
                                                            Compression compression);

  ByteStream& stream() override { return stream_; }
  absl::Status Keep() override;

 private:
  ExportFile(std::unique_ptr<OutputFile> file, Compression compression);

  std::unique_ptr<OutputFile> file_;  // Null for standard output.
  ByteStream stream_;
};

// A gzipped file in `folder`, which is made if need be.
absl::StatusOr<std::unique_ptr<PendingFile>> CreateTraceFile(const std::string& folder,
                                                             const std::string& name);

// What an export lacks of the job.
void SayExportWarnings(const Coverage& coverage);

}  // namespace torchtrace
