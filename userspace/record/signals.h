// The signals that end a recording, and SIGCHLD, as events on a descriptor.
#pragma once

#include <optional>

#include "base/file.h"
#include "base/status.h"

namespace torchtrace {

struct Signal {
  int number = 0;
  bool asks_to_stop = false;
  // A terminal signals its whole foreground group, so a launched command has had this one too.
  bool from_terminal = false;
};

class Signals {
 public:
  // For the rest of the process's life. Call it before starting any thread. `with_requests` adds
  // those that ask a command, or the agent, for something other than its end.
  static absl::StatusOr<Signals> Capture(bool with_requests);

  int fd() const { return fd_.get(); }

  // The next signal other than SIGCHLD, if one is waiting.
  std::optional<Signal> Take();

 private:
  explicit Signals(UniqueFd fd) : fd_(std::move(fd)) {}

  UniqueFd fd_;
};

}  // namespace torchtrace
