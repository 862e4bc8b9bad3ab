// injector_driver PID PATIENCE SYMBOL LIBRARY...
//
// Injects each library in turn, and stops at the first error. If DIE_AT_STEP is N, it kills itself
// before its Nth ptrace request.
#include <fmt/format.h>
#include <sys/types.h>

#include <csignal>
#include <cstdlib>
#include <span>

#include "absl/strings/numbers.h"
#include "target/injector.h"

namespace {
int steps_left = 0;
}

extern "C" long __real_ptrace(int request, pid_t tid, void* address, void* data);
extern "C" long __wrap_ptrace(int request, pid_t tid, void* address, void* data) {
  if (--steps_left == 0) raise(SIGKILL);
  return __real_ptrace(request, tid, address, data);
}

int main(int count, char** arguments) {
  using namespace torchtrace;
  pid_t pid = 0;
  absl::Duration patience;
  const char* last_step = std::getenv("DIE_AT_STEP");
  if (count < 5 || !absl::SimpleAtoi(arguments[1], &pid) ||
      !absl::ParseDuration(arguments[2], &patience) ||
      (last_step != nullptr && !absl::SimpleAtoi(last_step, &steps_left))) {
    fmt::print(stderr, "usage: injector_driver PID PATIENCE SYMBOL LIBRARY...\n");
    return 2;
  }
  const absl::StatusOr<Process> process = Process::Open(pid);
  for (const char* library : std::span(arguments, count).subspan(4)) {
    const absl::Status status =
        process.ok() ? InjectLibrary(*process, library, arguments[3], patience) : process.status();
    if (status.ok()) continue;
    fmt::print(stderr, "{}\n{}\n", CauseOf(status), RemedyOf(status));
    return 1;
  }
}
