#include "target/library_loader.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>

#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace torchtrace {
namespace {

bool SeesSameFile(pid_t pid, const std::string& path) {
  std::error_code error;
  return std::filesystem::equivalent(path, fmt::format("/proc/{}/root{}", pid, path), error);
}

// The loader takes a path that it has seen before for the same library, and descriptors are used
// again, by the program too. So the file's inode is spelled out in steps that lead nowhere.
std::string UniquePathOf(int descriptor, uint64_t inode) {
  std::string path = "/proc/self/fd/";
  for (; inode != 0; inode /= 2) path += inode % 2 == 0 ? "/" : "./";
  return path + std::to_string(descriptor);
}

}  // namespace

absl::Status LibraryLoader::LoadAndStart(const LibraryToLoad& library, bool may_copy) {
  TT_ASSIGN_OR_RETURN(const uint64_t handle, Load(library, may_copy));
  TT_ASSIGN_OR_RETURN(const uint64_t name, thread_.Place(library.start_symbol));
  TT_ASSIGN_OR_RETURN(const uint64_t start, thread_.Call(glibc_.dlsym, {handle, name}));
  if (start == 0) {
    return Problem(absl::StatusCode::kNotFound, "the library has no " + library.start_symbol,
                   "Use the library that was built with this torchtrace.");
  }
  TT_ASSIGN_OR_RETURN(const uint64_t result, thread_.Call(start));
  if (static_cast<int>(result) == 1) return absl::OkStatus();
  return Problem(absl::StatusCode::kUnavailable,
                 fmt::format("{} returned {}", library.start_symbol, static_cast<int>(result)),
                 "Check that the process may start another thread.");
}

absl::StatusOr<uint64_t> LibraryLoader::Load(const LibraryToLoad& library, bool may_copy) {
  if (SeesSameFile(process_.pid(), library.path)) {
    TT_ASSIGN_OR_RETURN(const uint64_t path, thread_.Place(library.path));
    TT_ASSIGN_OR_RETURN(const uint64_t handle,
                        thread_.Call(glibc_.dlopen, {path, glibc_.dlopen_mode}));
    if (handle != 0) return handle;
  }
  if (!may_copy) {
    return Problem(absl::StatusCode::kFailedPrecondition,
                   "it cannot load the library by its path, and its seccomp filter forbids a copy "
                   "in memory",
                   fmt::format("Make {} readable to it, at that path.", library.path));
  }
  TT_ASSIGN_OR_RETURN(const std::string copy, CopyIntoProcess(library));
  TT_ASSIGN_OR_RETURN(const uint64_t path, thread_.Place(copy));
  TT_ASSIGN_OR_RETURN(const uint64_t handle,
                      thread_.Call(glibc_.dlopen, {path, glibc_.dlopen_mode}));
  if (handle != 0) return handle;
  TT_ASSIGN_OR_RETURN(const std::string reason, WhyLoadingFailed(path));
  return Problem(
      absl::StatusCode::kFailedPrecondition,
      "dlopen failed: " + ToPrintable(absl::StrReplaceAll(reason, {{copy, library.path}})),
      "The library must suit the process's own system libraries. If the process cannot "
      "read the library's path, it needs /proc.");
}

absl::StatusOr<std::string> LibraryLoader::CopyIntoProcess(const LibraryToLoad& library) {
  TT_ASSIGN_OR_RETURN(const int descriptor, thread_.CreateMemoryFile(WithoutFolders(library.path)));
  TT_ASSIGN_OR_RETURN(const UniqueFd file, process_.CopyDescriptor(descriptor));
  struct stat info {};
  // Only files in memory have seals.
  if (fcntl(file.get(), F_GET_SEALS) < 0 || fstat(file.get(), &info) != 0 || info.st_size != 0)
    return Problem(absl::StatusCode::kUnavailable, "it closed the library's copy", "Try again.");
  TT_RETURN_IF_ERROR(WriteAll(file.get(), library.bytes));
  return UniquePathOf(descriptor, info.st_ino);
}

absl::StatusOr<std::string> LibraryLoader::WhyLoadingFailed(uint64_t placed_path) {
  const std::string unknown = "its glibc does not say why";
  if (glibc_.dlerror == 0 || glibc_.public_dlopen == 0) return unknown;
  if (glibc_.public_dlopen != glibc_.dlopen) {
    // This replaces any error that the program has yet to ask for, which a running thread may have.
    if (!thread_.was_waiting()) return unknown;
    TT_RETURN_IF_ERROR(thread_.Call(glibc_.public_dlopen, {placed_path, RTLD_NOW}).status());
  }
  TT_ASSIGN_OR_RETURN(const uint64_t text, thread_.Call(glibc_.dlerror));
  const std::string reason = memory_.CString(text, kPageBytes).value_or(unknown);
  TT_RETURN_IF_ERROR(thread_.Call(glibc_.dlerror).status());  // The second call frees the text.
  return reason;
}

}  // namespace torchtrace
