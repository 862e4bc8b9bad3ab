// torchtrace top
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/terminal.h"
#include "output/top_json.h"
#include "output/top_screen.h"
#include "output/top_text.h"
#include "target/machine_reader.h"

namespace torchtrace {
namespace {

// Takes the readings, and says when the next is due.
class Watch {
 public:
  Watch(MachineReader reader, const TopCommand& command)
      : reader_(std::move(reader)), interval_(command.interval), once_(command.once) {}

  absl::StatusOr<MachineUsage> Next() {
    constexpr int kBudgetShare = 20;
    constexpr int kMostShare = 10;
    const Nanos start = SteadyNow();
    const Nanos cpu_at_start = OwnCpuTime();
    const bool in_full = once_ || due_ == 0;
    TT_ASSIGN_OR_RETURN(
        MachineReading reading,
        reader_.Read(in_full ? std::nullopt : std::optional(interval_ / kBudgetShare)));
    MachineUsage usage = tracker_.Add(std::move(reading));
    // The budget leaves out the listing of processes and cgroups. If that is dear, readings thin.
    const Nanos cost = in_full ? 0 : OwnCpuTime() - cpu_at_start;
    due_ = start + std::max(interval_, cost * kMostShare);
    return usage;
  }

  Nanos UntilDue() const { return std::max<Nanos>(due_ - SteadyNow(), 0); }

  absl::StatusOr<MachineUsage> NextWhenDue() {
    std::this_thread::sleep_for(std::chrono::nanoseconds(UntilDue()));
    return Next();
  }

 private:
  MachineReader reader_;
  MachineTracker tracker_;
  Nanos interval_;
  bool once_;
  Nanos due_ = 0;
};

absl::Status ShowLive(Watch& watch, MachineUsage first, TopOrder order) {
  TopScreen screen(std::move(first), order);
  Terminal terminal;
  TT_RETURN_IF_ERROR(terminal.CaptureSignals());
  while (true) {
    const Terminal::Size size = Terminal::CurrentSize();
    terminal.Draw(screen.Draw(size.width, size.height));
    const Terminal::Input input = terminal.Wait(watch.UntilDue());
    if (input.ended || !screen.Type(input.typed)) return absl::OkStatus();
    if (watch.UntilDue() > 0) continue;
    TT_ASSIGN_OR_RETURN(MachineUsage usage, watch.Next());
    screen.Show(std::move(usage));
  }
}

std::string Format(const MachineUsage& usage, const TopCommand& command) {
  return command.json ? FormatTopJson(usage, command.sort_by)
                      : FormatTopText(usage, command.sort_by, OutputWidth());
}

absl::Status PrintOnce(Watch& watch, const TopCommand& command) {
  TT_ASSIGN_OR_RETURN(const MachineUsage usage, watch.NextWhenDue());
  for (const std::string& warning : usage.warnings) Say("warning: " + warning);
  return PrintResult(Format(usage, command));
}

absl::Status PrintEach(Watch& watch, const MachineUsage& first, const TopCommand& command) {
  // There is nothing to clean up, and a reader that has stalled must not delay the end.
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { _exit(kExitDone); });
  std::signal(SIGPIPE, SIG_IGN);
  for (const std::string& warning : first.warnings) Say("warning: " + warning);
  while (true) {
    TT_ASSIGN_OR_RETURN(const MachineUsage usage, watch.NextWhenDue());
    // Not PrintResult, which would hide that the reader has gone.
    const absl::Status written =
        WriteAll(STDOUT_FILENO, Format(usage, command) + (command.json ? "" : "\n"));
    if (absl::IsCancelled(written)) return absl::OkStatus();
    TT_RETURN_IF_ERROR(Explain(written, "standard output", "Send it somewhere that has room."));
  }
}

}  // namespace

absl::StatusOr<int> Run(const TopCommand& command) {
  TT_ASSIGN_OR_RETURN(MachineReader reader, MachineReader::Open(command.cgroup));
  Watch watch(std::move(reader), command);
  TT_ASSIGN_OR_RETURN(MachineUsage first, watch.Next());
  if (command.once) {
    TT_RETURN_IF_ERROR(PrintOnce(watch, command));
  } else if (command.json || !Terminal::IsUsable()) {
    TT_RETURN_IF_ERROR(PrintEach(watch, first, command));
  } else {
    TT_RETURN_IF_ERROR(ShowLive(watch, std::move(first), command.sort_by));
  }
  return kExitDone;
}

}  // namespace torchtrace
