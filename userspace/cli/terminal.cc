#include "cli/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>

namespace torchtrace {
namespace {

// The other screen, with no cursor and no wrapping of lines.
constexpr std::string_view kEnter = "\x1b[?1049h\x1b[?25l\x1b[?7l";
constexpr std::string_view kLeave = "\x1b[?7h\x1b[?25h\x1b[?1049l";

// A terminal that has gone shows as the end of its input.
void Write(std::string_view text) { WriteAll(STDOUT_FILENO, text).IgnoreError(); }

bool InBackground() {
  const pid_t foreground = tcgetpgrp(STDIN_FILENO);
  return foreground > 0 && foreground != getpgrp();
}

}  // namespace

bool Terminal::IsUsable() {
  const char* name = std::getenv("TERM");
  return isatty(STDIN_FILENO) == 1 && isatty(STDOUT_FILENO) == 1 &&
         (name == nullptr || std::string_view(name) != "dumb");
}

Terminal::Size Terminal::CurrentSize() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) {
    return {.width = 80, .height = 24};
  }
  return {.width = size.ws_col, .height = size.ws_row};
}

absl::Status Terminal::CaptureSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH}) {
    sigaddset(&signals, number);
  }
  signals_ = UniqueFd(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!signals_.valid()) return SystemError(errno, "cannot watch for signals", "Use --once.");
  // A parent such as a script stops first, and its shell takes the terminal. SIGTTOU would then
  // stop us before we had restored it.
  sigaddset(&signals, SIGTTOU);
  sigaddset(&signals, SIGTTIN);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  return absl::OkStatus();
}

void Terminal::Take() {
  termios mode{};
  if (saved_ || InBackground() || tcgetattr(STDIN_FILENO, &mode) != 0) return;
  saved_ = mode;
  mode.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  mode.c_cc[VMIN] = 1;
  mode.c_cc[VTIME] = 0;
  tcsetattr(STDIN_FILENO, TCSANOW, &mode);
  Write(kEnter);
}

void Terminal::GiveBack() {
  if (!saved_) return;
  if (!InBackground()) tcsetattr(STDIN_FILENO, TCSANOW, &*saved_);  // Else the modes are another's.
  saved_.reset();
  Write(kLeave);
}

void Terminal::Stop() {
  GiveBack();
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTSTP);
  raise(SIGTSTP);
  sigprocmask(SIG_UNBLOCK, &stop, nullptr);  // It stops here.
  sigprocmask(SIG_BLOCK, &stop, nullptr);
}

void Terminal::Draw(std::string_view frame) {
  Take();
  if (saved_) Write(frame);
}

Terminal::Input Terminal::Wait(Nanos longest) {
  // A shell's `fg` sends no signal to a job that is running.
  longest = std::max<Nanos>(saved_ ? longest : std::min(longest, kSecond), 0);
  const timespec timeout{.tv_sec = longest / kSecond, .tv_nsec = longest % kSecond};
  std::array<pollfd, 2> watched = {{{.fd = signals_.get(), .events = POLLIN},
                                    {.fd = saved_ ? STDIN_FILENO : -1, .events = POLLIN}}};
  ppoll(watched.data(), watched.size(), &timeout, nullptr);
  if (signalfd_siginfo info{}; read(signals_.get(), &info, sizeof info) == sizeof info) {
    const auto number = static_cast<int>(info.ssi_signo);
    if (number == SIGTSTP) Stop();
    if (number == SIGCONT) GiveBack();  // After SIGSTOP, a shell has set the terminal its own way.
    return {.ended = number != SIGTSTP && number != SIGCONT && number != SIGWINCH};
  }
  if (watched[1].revents == 0) return {};
  std::array<char, 256> keys{};
  const ssize_t count = read(STDIN_FILENO, keys.data(), keys.size());
  if (count > 0) return {.typed = std::string(keys.data(), count)};
  if (count < 0 && InBackground()) {
    GiveBack();
    return {};
  }
  return {.ended = count == 0 || (errno != EAGAIN && errno != EINTR)};
}

}  // namespace torchtrace
