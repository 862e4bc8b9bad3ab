#include "cli/export_target.h"

#include <unistd.h>

namespace torchtrace {

absl::StatusOr<std::unique_ptr<ExportFile>> ExportFile::Create(const std::string& path,
                                                               Compression compression) {
  std::unique_ptr<OutputFile> file;
  if (path != kStandardOutput) {
    TT_ASSIGN_OR_RETURN(file, OutputFile::Create(path));
  } else if (compression == Compression::kGzip && isatty(STDOUT_FILENO) != 0) {
    return Problem(absl::StatusCode::kFailedPrecondition, "this format is not for a terminal",
                   "Use -o to name a file.");
  }
  return std::unique_ptr<ExportFile>(new ExportFile(std::move(file), compression));
}

ExportFile::ExportFile(std::unique_ptr<OutputFile> file, Compression compression)
    : file_(std::move(file)), stream_(file_ ? file_->fd() : STDOUT_FILENO, compression) {}

absl::Status ExportFile::Keep() {
  TT_RETURN_IF_ERROR(Explain(stream_.Finish(), file_ ? file_->path() : "standard output",
                             "Make room, or use -o to write somewhere else."));
  return file_ ? file_->Publish() : absl::OkStatus();
}

}  // namespace torchtrace
