#include "cli/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <random>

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

  TT_RETURN_IF_ERROR(file->OpenUnpublished());
  if (const std::optional<User> user = InvokingUser()) {
    // Some file systems have no owners to set, and the file is of use all the same.
    [[maybe_unused]] const int changed = fchown(file->fd(), user->uid, user->gid);
  }
  return file;
}

absl::Status OutputFile::OpenUnpublished() {
  // A file with no name is gone even if a signal ends the program.
  const std::string folder = std::filesystem::path(path_).replace_filename(".");
  fd_ = UniqueFd(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR));
  is_unnamed_ = fd_.valid() && access(DescriptorPath().c_str(), F_OK) == 0;
  if (is_unnamed_) return absl::OkStatus();

  std::string temporary = std::filesystem::path(path_).replace_filename(".torchtrace-XXXXXX");
  fd_ = UniqueFd(mkostemp(temporary.data(), O_CLOEXEC));
  if (!fd_.valid()) return SystemError(errno, "cannot write " + path_, kRemedy);
  temporary_path_ = temporary;
  return absl::OkStatus();
}

std::string OutputFile::DescriptorPath() const { return fmt::format("/proc/self/fd/{}", fd()); }

OutputFile::~OutputFile() {
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

absl::Status OutputFile::Publish() {
  if (is_unnamed_) {  // Only rename replaces a file in one step, and it needs a name to start from.
    const std::string temporary = std::filesystem::path(path_).replace_filename(
        fmt::format(".torchtrace-{:08x}", std::random_device()()));
    if (linkat(AT_FDCWD, DescriptorPath().c_str(), AT_FDCWD, temporary.c_str(),
               AT_SYMLINK_FOLLOW) != 0) {
      return SystemError(errno, "cannot write " + path_, kRemedy);
    }
    is_unnamed_ = false;
    temporary_path_ = temporary;
  }
  if (temporary_path_.empty()) return absl::OkStatus();
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) {
    return SystemError(errno, "cannot write " + path_, kRemedy);
  }
  temporary_path_.clear();
  return absl::OkStatus();
}

}  // namespace torchtrace
