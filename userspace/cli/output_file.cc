#include "cli/output_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "cli/output_folder.h"
#include "target/invoking_user.h"

namespace torchtrace {
namespace {

constexpr std::string_view kRemedy =
    "Use -o to name a file in a folder that exists and is writable.";

// Not by std::random_device, which would make the program need glibc 2.36.
std::string TemporaryName() {
  auto number = static_cast<uint64_t>(getpid());
  [[maybe_unused]] const ssize_t filled = getrandom(&number, sizeof number, GRND_NONBLOCK);
  return fmt::format(".torchtrace-{:016x}", number);
}

bool IsOursOrRoots(uid_t owner) {
  const std::optional<User> user = InvokingUser();
  return owner == 0 || owner == geteuid() || (user && owner == user->uid);
}

absl::Status CheckExisting(const struct stat& existing, const std::string& path) {
  const auto refuse = [&](std::string_view what, std::string_view remedy) {
    return Problem(absl::StatusCode::kFailedPrecondition,
                   fmt::format("cannot write {}: it is {}", path, what), remedy);
  };
  if (S_ISLNK(existing.st_mode)) {
    return refuse("a symbolic link",
                  "Use -o to name the file itself. torchtrace follows no link to an output.");
  }
  if (S_ISBLK(existing.st_mode)) return refuse("a disk", kRemedy);
  if (S_ISFIFO(existing.st_mode) && !IsOursOrRoots(existing.st_uid))
    return refuse("another user's FIFO", "Use -o to name a file, or a FIFO of your own.");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<OutputFile>> OutputFile::Create(const std::string& path) {
  const std::filesystem::path parts(path);
  absl::StatusOr<UniqueFd> folder = OpenOutputFolder(parts.parent_path());
  if (!folder.ok()) return Explain(folder.status(), "cannot write " + path, kRemedy);
  std::unique_ptr<OutputFile> file(
      new OutputFile(path, *std::move(folder), parts.has_filename() ? parts.filename() : "."));
  struct stat existing {};
  const bool exists =
      fstatat(file->folder_.get(), file->name_.c_str(), &existing, AT_SYMLINK_NOFOLLOW) == 0;
  if (!exists && errno != ENOENT) return file->CannotWrite(errno);
  if (exists) TT_RETURN_IF_ERROR(CheckExisting(existing, path));
  TT_RETURN_IF_ERROR(exists && !S_ISREG(existing.st_mode) ? file->OpenInPlace()
                                                          : file->OpenUnpublished());
  return file;
}

absl::Status OutputFile::OpenInPlace() {
  // Without O_NONBLOCK, a FIFO that nobody reads would hang here.
  fd_ = UniqueFd(
      openat(folder_.get(), name_.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat opened {};
  if (!fd_.valid() || fstat(fd(), &opened) != 0) return CannotWrite(errno);
  // The name may have been given to something else since it was looked at.
  return S_ISREG(opened.st_mode) ? CannotWrite(EEXIST) : CheckExisting(opened, path_);
}

absl::Status OutputFile::OpenUnpublished() {
  constexpr mode_t kPrivate = S_IRUSR | S_IWUSR;
  // A file with no name is gone even if a signal ends the program.
  fd_ = UniqueFd(openat(folder_.get(), ".", O_TMPFILE | O_RDWR | O_CLOEXEC, kPrivate));
  is_unnamed_ = fd_.valid() && access(DescriptorPath().c_str(), F_OK) == 0;
  if (!is_unnamed_) {
    const std::string temporary = TemporaryName();
    const int created =
        openat(folder_.get(), temporary.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, kPrivate);
    if (created < 0) return CannotWrite(errno);
    fd_ = UniqueFd(created);
    temporary_name_ = temporary;
  }
  GiveToInvokingUser(fd());
  return absl::OkStatus();
}

absl::Status OutputFile::CannotWrite(int error) const {
  return SystemError(error, "cannot write " + path_, kRemedy);
}

std::string OutputFile::DescriptorPath() const { return fmt::format("/proc/self/fd/{}", fd()); }

OutputFile::~OutputFile() {
  if (!temporary_name_.empty()) unlinkat(folder_.get(), temporary_name_.c_str(), 0);
}

absl::Status OutputFile::Publish() {
  if (is_unnamed_) {  // Only rename replaces a file in one step, and it needs a name to start from.
    const std::string temporary = TemporaryName();
    if (linkat(AT_FDCWD, DescriptorPath().c_str(), folder_.get(), temporary.c_str(),
               AT_SYMLINK_FOLLOW) != 0) {
      return CannotWrite(errno);
    }
    is_unnamed_ = false;
    temporary_name_ = temporary;
  }
  if (temporary_name_.empty()) return absl::OkStatus();
  if (renameat(folder_.get(), temporary_name_.c_str(), folder_.get(), name_.c_str()) != 0)
    return CannotWrite(errno);
  temporary_name_.clear();
  return absl::OkStatus();
}

}  // namespace torchtrace
