// A command that is forked at once but runs only when told, so that it can be watched from its
// first instruction.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/status.h"
#include "target/invoking_user.h"

namespace torchtrace {

class LaunchedCommand {
 public:
  // Call this before starting threads or changing signals and limits: the command inherits them.
  // If the result is destroyed before Run, the child exits without running anything.
  static absl::StatusOr<LaunchedCommand> Fork(const std::vector<std::string>& arguments,
                                              const std::optional<User>& user);

  pid_t pid() const { return pid_; }
  absl::Status Run();

  // Why the command could not be started, if the child has exited for that reason.
  absl::Status StartupError() const;

 private:
  LaunchedCommand(pid_t pid, std::string program, UniqueFd channel)
      : pid_(pid), program_(std::move(program)), channel_(std::move(channel)) {}

  pid_t pid_;
  std::string program_;
  UniqueFd channel_;  // Carries the word to run one way, and an errno back.
};

// What a shell would report for a status from waitpid.
int ShellExitStatus(int wait_status);

}  // namespace torchtrace
