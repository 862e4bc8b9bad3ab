#include "record/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

namespace torchtrace {
namespace {

// Schedulers send these to ask for a checkpoint or a stack dump.
constexpr std::array kRequests = {SIGUSR1, SIGUSR2, SIGQUIT};

}  // namespace

absl::StatusOr<Signals> Signals::Capture(bool with_requests) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGCHLD}) sigaddset(&signals, number);
  for (const int number : kRequests) {
    if (with_requests) sigaddset(&signals, number);
  }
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

std::optional<Signal> Signals::Take() {
  for (signalfd_siginfo info{}; read(fd_.get(), &info, sizeof info) == sizeof info;) {
    if (info.ssi_signo == SIGCHLD) continue;
    const auto number = static_cast<int>(info.ssi_signo);
    return Signal{.number = number,
                  .asks_to_stop = number == SIGINT || number == SIGTERM || number == SIGHUP,
                  .from_terminal = info.ssi_code == SI_KERNEL};
  }
  return std::nullopt;
}

}  // namespace torchtrace
