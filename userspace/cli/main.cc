#include <fcntl.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/commands.h"
#include "cli/console.h"

namespace torchtrace {

absl::StatusOr<int> Run(const PrintCommand& command) {
  TT_RETURN_IF_ERROR(PrintResult(command.text));
  return kExitDone;
}

namespace {

// If one were closed, the capture would take its number and get the messages meant for it. The
// stand-in takes no writes, so that a result is not lost in silence, and a command does not get it.
void OpenStandardDescriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDONLY | O_CLOEXEC);
  }
}

int Main(std::vector<std::string> arguments) {
  OpenStandardDescriptors();
  const absl::StatusOr<Command> command = ParseArguments(std::move(arguments));
  if (!command.ok()) {
    SayError(command.status());
    return kExitUsage;
  }
  const absl::StatusOr<int> status =
      std::visit([](const auto& chosen) { return Run(chosen); }, *command);
  if (!status.ok()) SayError(status.status());
  return status.value_or(kExitFailed);
}

}  // namespace
}  // namespace torchtrace

int main(int argc, char** argv) { return torchtrace::Main({argv + 1, argv + argc}); }
