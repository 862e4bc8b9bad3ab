// Namespaces, which the kernel names by inode.
#pragma once

#include <fmt/format.h>
#include <sys/stat.h>

#include <cstdint>
#include <optional>

namespace torchtrace {

inline constexpr uint64_t kInitialPidNamespace = 0xEFFFFFFC;

inline std::optional<uint64_t> PidNamespaceOf(pid_t pid) {
  struct stat info {};
  if (stat(fmt::format("/proc/{}/ns/pid", pid).c_str(), &info) != 0) return std::nullopt;
  return info.st_ino;
}

inline bool InInitialUserNamespace() {
  constexpr ino_t kInitialUserNamespace = 0xEFFFFFFD;
  struct stat info {};
  return stat("/proc/self/ns/user", &info) != 0 || info.st_ino == kInitialUserNamespace;
}

}  // namespace torchtrace
