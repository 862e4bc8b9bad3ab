#include "cli/capture_file.h"

#include <unistd.h>

#include <utility>

#include "capture/reader.h"

namespace torchtrace {
namespace {

constexpr std::string_view kPathRemedy = "Give the path that the recording printed.";

}  // namespace

absl::StatusOr<CaptureFile> CaptureFile::Open(const std::string& path) {
  absl::StatusOr<UniqueFd> fd = OpenForReading(path);
  if (fd.ok()) return CaptureFile(path, *std::move(fd));
  return Problem(fd.status().code(), CauseOf(fd.status()),
                 absl::IsPermissionDenied(fd.status())
                     ? "A capture is private to whoever recorded it. Have them chown or chmod it."
                     : kPathRemedy);
}

absl::Status CaptureFile::Read(RecordSink& sink) {
  if (std::exchange(was_read_, true) && lseek(fd_.get(), 0, SEEK_SET) != 0) {
    return Problem(absl::StatusCode::kFailedPrecondition,
                   path_ + " is a pipe, and this needs to read it twice",
                   "Save the capture to a file first.");
  }
  return Explain(ReadCapture(fd_.get(), sink), path_, kPathRemedy);
}

}  // namespace torchtrace
