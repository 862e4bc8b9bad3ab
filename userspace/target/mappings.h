// What a process has mapped.
#pragma once

#include <sys/types.h>

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/ranges.h"
#include "base/status.h"

namespace torchtrace {

struct FileId {
  uint64_t device = 0;
  uint64_t inode = 0;

  auto operator<=>(const FileId&) const = default;
};

struct MappingUsage {
  uint64_t rss = 0;
  uint64_t pss = 0;
  uint64_t exclusive = 0;  // Resident, and mapped by no other process.
  uint64_t swapped = 0;

  MappingUsage& operator+=(const MappingUsage& other) {
    return *this = {rss + other.rss, pss + other.pss, exclusive + other.exclusive,
                    swapped + other.swapped};
  }
};

// The kernel walks every page table to give the usage.
enum class MappingDetail { kPlace, kUsage };

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  bool readable = false;
  bool writable = false;
  bool executable = false;
  bool shared = false;
  FileId file;       // Its inode is 0 for anonymous memory.
  std::string path;  // In the process's own mount namespace. The file may be gone from there.
  MappingUsage usage;

  Range range() const { return {start, end}; }
  bool is_anonymous() const { return file.inode == 0 && !shared; }
  // Memory that processes share and that no disk holds.
  bool is_shared_memory() const;
};

inline constexpr std::string_view kRemedyForAccess =
    "Run torchtrace with sudo. In a container, add the SYS_PTRACE capability.";

std::vector<Mapping> ParseMappings(std::string_view maps);
absl::StatusOr<std::vector<Mapping>> ReadMappings(pid_t pid,
                                                  MappingDetail detail = MappingDetail::kPlace);

// The very file that is mapped, even in a container or after it was deleted or replaced.
absl::StatusOr<UniqueFd> OpenMappedFile(pid_t pid, const Mapping& mapping);

// A regular file that is not empty, by the path that the process knows it by. No link leads out of
// the process's root folder, nor a relative path out of its current one.
absl::StatusOr<UniqueFd> OpenFileOfProcess(pid_t pid, const std::string& path);

// For a range that was mapped as a whole. False if it is shared memory, or is gone.
bool MapsFileOnDisk(pid_t pid, Range range);

bool IsMainExecutable(pid_t pid, const Mapping& mapping);

// By name, since searching the symbols of every program on a machine would take too long.
bool HasLibtorch(pid_t pid);

}  // namespace torchtrace
