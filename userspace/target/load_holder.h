// Pauses a launched command and its descendants wherever they gain code, until probes are in it.
// It uses ptrace, so the kernel lets them all go if the tracer dies.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <map>
#include <optional>

#include "absl/functional/function_ref.h"
#include "base/status.h"

namespace torchtrace {

// A probe raises this at a library load. It never reaches a held process, and by default it is
// ignored by one that is no longer held.
inline constexpr int kHoldSignal = SIGURG;

// Every call must come from one thread.
class LoadHolder {
 public:
  // Told of a process that is paused at its start, at exec or at a library load. It returns
  // whether to go on holding that process.
  using PauseHandler = absl::FunctionRef<bool(pid_t pid)>;

  // `command` is the caller's child.
  explicit LoadHolder(pid_t command) : command_(command) {}

  // If this fails the command runs freely, and its exit is still reported.
  absl::Status Seize();

  // Deals with every stop that is waiting, and does not block. Call it on SIGCHLD.
  void Service(PauseHandler on_pause);

  // Each thread goes free at its next stop, which this brings about.
  void ReleaseAll();
  bool holding() const { return !threads_.empty(); }

  // As waitpid gave it.
  std::optional<int> command_status() const { return command_status_; }

 private:
  struct Thread {
    pid_t pid = 0;
    bool released = false;
  };

  void OnStop(pid_t tid, int status, PauseHandler on_pause);
  void Release(pid_t pid);

  pid_t command_;
  std::optional<int> command_status_;
  std::map<pid_t, Thread> threads_;
  bool released_all_ = false;
};

}  // namespace torchtrace
