#include "cli/console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/file.h"
#include "base/text.h"

namespace torchtrace {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

bool status_shown = false;

void WriteToStandardError(std::string_view text) { WriteAll(STDERR_FILENO, text).IgnoreError(); }

std::optional<size_t> TerminalWidth(int fd) {
  winsize size{};
  if (ioctl(fd, TIOCGWINSZ, &size) != 0 || size.ws_col == 0) return std::nullopt;
  return size.ws_col;
}

bool CanShowStatus() {
  const char* terminal = std::getenv("TERM");
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  const bool in_background = foreground > 0 && foreground != getpgrp();
  return isatty(STDERR_FILENO) == 1 && !in_background &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

absl::Status PrintResult(std::string_view text) {
  ClearStatus();
  const absl::Status written = WriteAll(STDOUT_FILENO, text);
  if (absl::IsCancelled(written)) return absl::OkStatus();
  return Explain(written, "standard output", "Send it somewhere that is open and has room.");
}

void Say(std::string_view message) {
  ClearStatus();
  WriteToStandardError(fmt::format("torchtrace: {}\n", ToPrintable(message)));
}

void SayError(const absl::Status& error) {
  Say("error: " + CauseOf(error));
  const std::string remedy = RemedyOf(error);
  if (!remedy.empty()) WriteToStandardError(fmt::format("  {}\n", ToPrintable(remedy)));
}

void ShowStatus(std::string_view status) {
  // A terminal that is paused with Ctrl-S must not pause the recording.
  if (!CanShowStatus() || !IsWritableNow(STDERR_FILENO)) return;
  status_shown = true;
  // A line that wrapped could not be erased.
  const size_t width = TerminalWidth(STDERR_FILENO).value_or(80) - 1;
  WriteToStandardError(fmt::format("{}{}", kEraseLine, Shorten(status, width)));
}

void ClearStatus() {
  if (std::exchange(status_shown, false)) WriteToStandardError(kEraseLine);
}

size_t OutputWidth() {
  constexpr size_t kNarrowest = 20;
  size_t width = TerminalWidth(STDOUT_FILENO).value_or(0);
  const char* columns = std::getenv("COLUMNS");
  if (width == 0 && (columns == nullptr || !absl::SimpleAtoi(columns, &width) || width == 0)) {
    return std::numeric_limits<size_t>::max();
  }
  return std::max(width, kNarrowest);
}

}  // namespace torchtrace
