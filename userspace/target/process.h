// A live process, as /proc and a pidfd show it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/status.h"

namespace torchtrace {

class Process {
 public:
  // `id` may be that of any of the process's threads, as top and htop list them.
  static absl::StatusOr<Process> Open(pid_t id);

  pid_t pid() const { return pid_; }

  // If this is false after a look at /proc, that look was not at another process with the same PID.
  bool HasExited() const { return IsReadableNow(pidfd_.get()); }

  // It has not called exec since it was forked.
  bool IsBareFork() const;

  // The command line, with the program's folder left out.
  std::string Command() const;

  // Shares one of its open files, with the access that it has itself.
  absl::StatusOr<UniqueFd> CopyDescriptor(int descriptor) const;

 private:
  Process(pid_t pid, UniqueFd pidfd) : pid_(pid), pidfd_(std::move(pidfd)) {}

  pid_t pid_;
  UniqueFd pidfd_;
};

// The value of "KEY:" in the text of a /proc/PID/status. Empty if it is absent.
std::string_view StatusField(std::string_view status, std::string_view key);

absl::StatusOr<pid_t> ProcessOfThread(pid_t tid);

// 0 if it is gone, or has none.
pid_t ParentOf(pid_t pid);

// The kernel's name for the thread. Empty if it is gone.
std::string ThreadCommand(pid_t pid, pid_t tid);

// The entries of a folder whose names are numbers.
std::vector<pid_t> ListIds(const std::string& folder);

// `roots` and all below them, parents first. The caller is left out.
std::vector<pid_t> WithDescendants(const std::vector<pid_t>& roots);

}  // namespace torchtrace
