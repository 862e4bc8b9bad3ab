// The signals that end a recording, and SIGCHLD, as events on a descriptor.
#pragma once

#include <optional>

#include "base/file.h"
#include "base/status.h"

namespace torchtrace {

struct StopSignal {
  int number = 0;
  // A terminal signals its whole foreground group, so a launched command has had this one too.
  bool from_terminal = false;
};

class Signals {
 public:
  // For the rest of the process's life. Call it before starting any thread.
  static absl::StatusOr<Signals> Capture();

  int fd() const { return fd_.get(); }

  // Empties the descriptor of SIGCHLD, up to the first signal that asks to stop.
  std::optional<StopSignal> TakeStop();

 private:
  explicit Signals(UniqueFd fd) : fd_(std::move(fd)) {}

  UniqueFd fd_;
};

}  // namespace torchtrace
