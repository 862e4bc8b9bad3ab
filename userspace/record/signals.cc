#include "record/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace torchtrace {

absl::StatusOr<Signals> Signals::Capture() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGCHLD}) sigaddset(&signals, number);
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);  // nohup means what it says.
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, a command's exit status would be lost.
  // A closed pipe or a file size limit is then an error from write, which can be explained.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  UniqueFd fd(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!fd.valid()) return SystemError(errno, "cannot watch for signals");
  return Signals(std::move(fd));
}

std::optional<StopSignal> Signals::TakeStop() {
  for (signalfd_siginfo info{}; read(fd_.get(), &info, sizeof info) == sizeof info;) {
    if (info.ssi_signo == SIGCHLD) continue;
    return StopSignal{static_cast<int>(info.ssi_signo), info.ssi_code == SI_KERNEL};
  }
  return std::nullopt;
}

}  // namespace torchtrace
