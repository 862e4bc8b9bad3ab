#include "cli/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "target/invoking_user.h"

namespace torchtrace {
namespace {

constexpr std::string_view kRemedy =
    "Use -o to name a file in a folder that exists and is writable.";

}  // namespace

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Create(const std::string& path) {
  std::unique_ptr<OutputFile> file(new OutputFile(path));
  const std::string action = "cannot write " + path;
  struct stat existing {};
  const bool exists = lstat(path.c_str(), &existing) == 0;
  if (!exists && errno != ENOENT) return SystemError(errno, action, kRemedy);
  if (exists && S_ISLNK(existing.st_mode)) {
    return Problem(absl::StatusCode::kFailedPrecondition, action + ": it is a symbolic link",
                   "Use -o to name the file itself. torchtrace follows no link to an output.");
  }
  if (exists && S_ISBLK(existing.st_mode)) {
    return Problem(absl::StatusCode::kFailedPrecondition, action + ": it is a disk", kRemedy);
  }
  if (exists && !S_ISREG(existing.st_mode)) {
    // Without O_NONBLOCK, a FIFO that nobody reads would hang here.
    file->fd_ = UniqueFd(open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (!file->fd_.valid()) return SystemError(errno, action, kRemedy);
    return file;
  }

  std::string temporary = std::filesystem::path(path).replace_filename(".torchtrace-XXXXXX");
  file->fd_ = UniqueFd(mkostemp(temporary.data(), O_CLOEXEC));
  if (!file->fd_.valid()) return SystemError(errno, action, kRemedy);
  file->temporary_path_ = temporary;
  if (const std::optional<User> user = InvokingUser()) {
    // Some file systems have no owners to set, and the file is of use all the same.
    [[maybe_unused]] const int changed = fchown(file->fd(), user->uid, user->gid);
  }
  return file;
}

OutputFile::~OutputFile() {
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

absl::Status OutputFile::Publish() {
  if (temporary_path_.empty()) return absl::OkStatus();
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) {
    return SystemError(errno, "cannot write " + path_, kRemedy);
  }
  temporary_path_.clear();
  return absl::OkStatus();
}

}  // namespace torchtrace
