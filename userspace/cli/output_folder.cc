#include "cli/output_folder.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "target/invoking_user.h"

namespace torchtrace {
namespace {

absl::Status RefuseLink(std::string_view cause) {
  return Problem(absl::StatusCode::kFailedPrecondition, cause,
                 "If you trust where it leads, use -o to name that place itself.");
}

absl::StatusOr<UniqueFd> OpenHandle(int folder, const std::string& name, int flags) {
  UniqueFd handle(openat(folder, name.c_str(), O_PATH | O_CLOEXEC | flags));
  if (!handle.valid()) return SystemError(errno, name);
  return handle;
}

// The kernel makes the links there, and their text does not say where they lead.
bool IsInProc(int fd) {
  struct statfs info {};
  return fstatfs(fd, &info) == 0 && info.f_type == PROC_SUPER_MAGIC;
}

bool IsOwnedBy(int fd, uid_t uid) {
  struct stat info {};
  return fstat(fd, &info) == 0 && info.st_uid == uid;
}

// Resolves a path a step at a time, since the kernel would follow anybody's links.
class FolderWalk {
 public:
  absl::StatusOr<UniqueFd> Walk(int start, const std::filesystem::path& path) {
    TT_ASSIGN_OR_RETURN(UniqueFd folder,
                        OpenHandle(start, path.is_absolute() ? "/" : ".", O_DIRECTORY));
    for (const std::filesystem::path& name : path.relative_path()) {
      if (name.empty()) continue;
      TT_ASSIGN_OR_RETURN(folder, Enter(folder.get(), name));
    }
    return folder;
  }

 private:
  absl::StatusOr<UniqueFd> Enter(int folder, const std::string& name) {
    if (geteuid() != 0 || IsInProc(folder)) return OpenHandle(folder, name, O_DIRECTORY);
    TT_ASSIGN_OR_RETURN(const UniqueFd entry, OpenHandle(folder, name, O_NOFOLLOW));
    std::string target(PATH_MAX, '\0');
    const ssize_t size = readlinkat(entry.get(), "", target.data(), target.size());
    // O_DIRECTORY also makes an automounter mount it.
    if (size < 0) return OpenHandle(folder, name, O_DIRECTORY | O_NOFOLLOW);
    target.resize(static_cast<size_t>(size));
    if (--links_left_ < 0) return SystemError(ELOOP, name);
    if (IsOwnedBy(entry.get(), 0)) return Walk(folder, target);
    if (!user_ || !IsOwnedBy(entry.get(), user_->uid))
      return RefuseLink(name + " is another user's symbolic link");
    // The job may run as this user, and must not get root to write where it cannot.
    TT_ASSIGN_OR_RETURN(UniqueFd reached, Walk(folder, target));
    if (IsOwnedBy(reached.get(), user_->uid)) return reached;
    return RefuseLink(name + " is a symbolic link to a folder that is not yours");
  }

  const std::optional<User> user_ = InvokingUser();
  int links_left_ = 40;  // As in the kernel.
};

bool IsLink(int folder, const std::string& name) {
  struct stat info {};
  return fstatat(folder, name.c_str(), &info, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(info.st_mode);
}

absl::Status MakeFolders(const std::filesystem::path& path) {
  FolderWalk walk;
  TT_ASSIGN_OR_RETURN(UniqueFd folder, walk.Walk(AT_FDCWD, path.root_path()));
  bool ends_in_link = false;
  for (const std::filesystem::path& name : path.relative_path()) {
    if (name.empty() || name == ".") continue;
    if (mkdirat(folder.get(), name.c_str(), ACCESSPERMS) == 0) {
      TT_ASSIGN_OR_RETURN(folder, OpenHandle(folder.get(), name, O_DIRECTORY | O_NOFOLLOW));
      GiveToInvokingUser(folder.get());
      ends_in_link = false;
      continue;
    }
    if (errno != EEXIST) return SystemError(errno, name.native());
    ends_in_link = IsLink(folder.get(), name);
    TT_ASSIGN_OR_RETURN(folder, walk.Walk(folder.get(), name));
  }
  return ends_in_link ? RefuseLink("it is a symbolic link") : absl::OkStatus();
}

}  // namespace

absl::StatusOr<UniqueFd> OpenOutputFolder(const std::filesystem::path& path) {
  return FolderWalk().Walk(AT_FDCWD, path);
}

absl::Status MakeOutputFolder(const std::filesystem::path& path) {
  return Explain(MakeFolders(path), "cannot make the folder " + path.native(),
                 "Use -o to name a folder, new or not, in a place that is writable.");
}

}  // namespace torchtrace
