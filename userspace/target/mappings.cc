#include "target/mappings.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <filesystem>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "target/memory.h"
#include "target/process.h"

#include "base/units.h"

namespace torchtrace {
namespace {

// With their usage, about twice as many mappings as the kernel allows by default.
constexpr size_t kMaxMapsBytes = size_t{96} << 20;

// By O_PATH first, since opening a device or a FIFO could have effects or block.
absl::StatusOr<UniqueFd> OpenRegularFile(const std::string& path, const std::string& shown_path,
                                         std::optional<uint64_t> inode = {}) {
  const UniqueFd handle(open(path.c_str(), O_PATH | O_CLOEXEC));
  struct stat info {};
  if (!handle.valid() || fstat(handle.get(), &info) != 0)
    return SystemError(errno, "cannot open " + shown_path);
  if (inode && info.st_ino != *inode)
    return Problem(absl::StatusCode::kNotFound, shown_path + " was replaced after it was loaded");
  if (!S_ISREG(info.st_mode))
    return Problem(absl::StatusCode::kInvalidArgument, shown_path + " is not a regular file");
  return OpenForReading(fmt::format("/proc/self/fd/{}", handle.get()));
}

void AddFigure(std::string_view line, MappingUsage& usage) {
  const std::string_view key = line.substr(0, line.find(':'));
  line.remove_prefix(std::min(line.find_first_of("0123456789"), line.size()));
  uint64_t kibibytes = 0;
  std::from_chars(line.data(), line.data() + line.size(), kibibytes);
  if (key == "Rss") usage.rss = kibibytes * 1024;
  if (key == "Pss") usage.pss = kibibytes * 1024;
  if (key == "Swap") usage.swapped = kibibytes * 1024;
  if (key == "Private_Clean" || key == "Private_Dirty") usage.exclusive += kibibytes * 1024;
}

}  // namespace

bool Mapping::is_shared_memory() const {
  return shared &&
         (path.starts_with("/dev/shm/") || path.starts_with("/dev/zero") ||
          path.starts_with("/memfd:") || path.starts_with("/SYSV") || !path.starts_with('/'));
}

std::vector<Mapping> ParseMappings(std::string_view maps) {
  std::vector<Mapping> mappings;
  for (const absl::string_view piece :
       absl::StrSplit(absl::string_view(maps.data(), maps.size()), '\n')) {
    // Only the lines of figures under a mapping start with a capital.
    if (!piece.empty() && absl::ascii_isupper(piece[0])) {
      if (!mappings.empty()) AddFigure({piece.data(), piece.size()}, mappings.back().usage);
      continue;
    }
    const std::string line(piece);
    Mapping mapping;
    char permissions[5] = {};
    unsigned major = 0;
    unsigned minor = 0;
    int path_start = 0;
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers.
    if (std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
                    &mapping.start, &mapping.end, permissions, &mapping.offset, &major, &minor,
                    &mapping.file.inode, &path_start) != 7) {
      continue;
    }
    mapping.readable = permissions[0] == 'r';
    mapping.writable = permissions[1] == 'w';
    mapping.executable = permissions[2] == 'x';
    mapping.shared = permissions[3] == 's';
    mapping.file.device = makedev(major, minor);
    // A newline is all that the kernel escapes here.
    mapping.path = absl::StrReplaceAll(line.substr(path_start), {{"\\012", "\n"}});
    mappings.push_back(std::move(mapping));
  }
  return mappings;
}

absl::StatusOr<std::vector<Mapping>> ReadMappings(pid_t pid, MappingDetail detail) {
  const auto maps =
      ReadFile(fmt::format("/proc/{}/{}", pid, detail == MappingDetail::kUsage ? "smaps" : "maps"),
               kMaxMapsBytes);
  if (absl::IsPermissionDenied(maps.status())) {
    return Problem(absl::StatusCode::kPermissionDenied, CauseOf(maps.status()), kRemedyForAccess);
  }
  if (!maps.ok()) return maps.status();
  if (maps->size() == kMaxMapsBytes) {
    return Problem(absl::StatusCode::kResourceExhausted,
                   fmt::format("the list of the mappings of process {} is over {} long", pid,
                               FormatBytes(kMaxMapsBytes)),
                   "It may be leaking them: look at its /proc/PID/maps.");
  }
  if (maps->empty() && ListIds(fmt::format("/proc/{}/task", pid)).size() > 1) {
    return Problem(absl::StatusCode::kFailedPrecondition,
                   fmt::format("the main thread of process {} has exited", pid),
                   "The kernel finds a process for uprobes by its main thread, so this one cannot "
                   "be traced. Have the main thread wait for the others.");
  }
  return ParseMappings(*maps);
}

absl::StatusOr<UniqueFd> OpenMappedFile(pid_t pid, const Mapping& mapping) {
  absl::StatusOr<UniqueFd> file = OpenRegularFile(
      fmt::format("/proc/{}/map_files/{:x}-{:x}", pid, mapping.start, mapping.end), mapping.path);
  // map_files needs CAP_SYS_ADMIN, and a name there changes when the mapping is split.
  if (!file.ok() && !absl::IsInvalidArgument(file.status())) {
    file = OpenRegularFile(fmt::format("/proc/{}/root{}", pid, mapping.path), mapping.path,
                           mapping.file.inode);
  }
  if (!absl::IsPermissionDenied(file.status())) return file;
  return SystemError(EACCES, "cannot open " + mapping.path,
                     "Run torchtrace with sudo, or give it CAP_DAC_READ_SEARCH too.");
}

absl::StatusOr<UniqueFd> OpenFileOfProcess(pid_t pid, const std::string& path) {
  const bool is_absolute = path.starts_with('/');
  const std::string start = fmt::format("/proc/{}/{}", pid, is_absolute ? "root" : "cwd");
  const UniqueFd folder(open(start.c_str(), O_PATH | O_CLOEXEC));
  if (!folder.valid()) return SystemError(errno, "cannot open " + path);
  open_how how{.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS};
  how.resolve |= is_absolute ? RESOLVE_IN_ROOT : RESOLVE_BENEATH;
  const UniqueFd handle(
      static_cast<int>(syscall(SYS_openat2, folder.get(), path.c_str(), &how, sizeof how)));
  struct stat info {};
  if (!handle.valid() || fstat(handle.get(), &info) != 0)
    return SystemError(errno, "cannot open " + path);
  // The kernel's own files claim to be empty, and reading some of them blocks or drains them.
  if (!S_ISREG(info.st_mode) || info.st_size == 0)
    return Problem(absl::StatusCode::kInvalidArgument, path + " is not a file with contents");
  return OpenForReading(fmt::format("/proc/self/fd/{}", handle.get()));
}

bool MapsFileOnDisk(pid_t pid, Range range) {
  const uint64_t end = AlignUp(range.end, kPageBytes);
  std::error_code error;
  const Mapping mapping{
      .shared = true,
      .path = std::filesystem::read_symlink(
          fmt::format("/proc/{}/map_files/{:x}-{:x}", pid, range.start, end), error)};
  return !mapping.is_shared_memory();
}

bool IsMainExecutable(pid_t pid, const Mapping& mapping) {
  std::error_code error;
  return std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), error) == mapping.path;
}

bool HasLibtorch(pid_t pid) {
  const std::vector<Mapping> mappings = ReadMappings(pid).value_or(std::vector<Mapping>());
  return std::any_of(mappings.begin(), mappings.end(), [](const Mapping& mapping) {
    return mapping.executable && mapping.path.find("/libtorch") != std::string::npos;
  });
}

}  // namespace torchtrace
