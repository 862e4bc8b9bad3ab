#include "cli/export_target.h"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "cli/console.h"
#include "cli/output_folder.h"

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

absl::StatusOr<std::unique_ptr<PendingFile>> CreateTraceFile(const std::string& folder,
                                                             const std::string& name) {
  TT_RETURN_IF_ERROR(MakeOutputFolder(folder));
  return ExportFile::Create(std::filesystem::path(folder) / name, Compression::kGzip);
}

void SayExportWarnings(const Coverage& coverage) {
  for (const std::string& warning : coverage.warnings) Say("warning: " + warning);
  if (coverage.lost_events == 0) return;
  Say(fmt::format("warning: the recording lost {}, so the export lacks the calls of that time",
                  FormatCountOf(coverage.lost_events, "event")));
}

}  // namespace torchtrace
