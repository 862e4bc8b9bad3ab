// torchtrace -p PID, and torchtrace -- COMMAND
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "absl/time/clock.h"
#include "analysis/report.h"
#include "base/text.h"
#include "capture/writer.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/output_file.h"
#include "cli/report_command.h"
#include "record/host_checks.h"
#include "record/recorder.h"

namespace torchtrace {
namespace {

constexpr Nanos kDefaultWait = 5 * kSecond;
constexpr Nanos kStatusInterval = 250 * kMillisecond;

std::string DefaultCapturePath(pid_t pid) {
  return fmt::format("torchtrace-{}-{}.ttrace", pid,
                     absl::FormatTime("%Y%m%d-%H%M%S", absl::Now(), absl::LocalTimeZone()));
}

std::string Describe(const std::vector<const Process*>& processes) {
  constexpr size_t kCommandWidth = 50;
  if (processes.empty()) return "the job";  // It has ended already.
  const Process& first = *processes.front();
  std::string text =
      fmt::format("PID {} ({})", first.pid(), Shorten(ToPrintable(first.Command()), kCommandWidth));
  if (processes.size() > 1) text += fmt::format(" and {} more", processes.size() - 1);
  return text;
}

// Sends the records to the file and to the report, and keeps the user informed.
class Session final : public RecordSink, public RecordingObserver {
 public:
  Session(const RecordCommand& command, const RecordingLimits& limits, OutputFile& file)
      : command_(command), limits_(limits), file_(file), writer_(file.fd()) {}

  void Consume(const Record& record) override {
    writer_.Consume(record);
    builder_.Consume(record);
  }

  void OnWaiting() override {
    Say(fmt::format("tracing PID {}, which has not loaded libtorch yet. Waiting {:g}s for it",
                    fmt::join(command_.pids, ", "),
                    static_cast<double>(limits_.wait.value_or(0)) / kSecond));
  }

  absl::Status OnLive(const std::vector<const Process*>& traced) override {
    TT_RETURN_IF_ERROR(file_.Publish());
    Say(fmt::format("tracing {}. Ctrl-C ends it", Describe(traced)));
    return absl::OkStatus();
  }

  absl::Status OnProgress(const Progress& progress) override {
    writer_.AdvanceTo(progress.time);
    if (progress.elapsed >= next_status_) {
      next_status_ = progress.elapsed + kStatusInterval;
      ShowStatus(fmt::format("{:.1f}s, {} events, {} lost, {} written",
                             static_cast<double>(progress.elapsed) / kSecond,
                             FormatCount(progress.events), FormatCount(progress.lost_events),
                             FormatBytes(writer_.bytes_written())));
    }
    return FileStatus();
  }

  absl::Status FileStatus() const {
    return Explain(writer_.status(), file_.path(),
                   "Free some space, or use -o to write to another disk.");
  }

  // The table is printed even if the file could not be finished.
  absl::Status Conclude(absl::Status outcome) {
    outcome.Update(FileStatus());
    const absl::Status printed = PrintReport(builder_.Build(), command_.report);
    if (outcome.ok()) {
      Say(fmt::format("wrote {} ({})", file_.path(), FormatBytes(writer_.bytes_written())));
    }
    outcome.Update(printed);
    return outcome;
  }

 private:
  const RecordCommand& command_;
  const RecordingLimits& limits_;
  OutputFile& file_;
  CaptureWriter writer_;
  ReportBuilder builder_;
  Nanos next_status_ = 0;
};

RecordingLimits LimitsOf(const RecordCommand& command) {
  RecordingLimits limits{.duration = command.duration, .wait = command.wait};
  if (!limits.wait && !command.pids.empty()) limits.wait = command.duration.value_or(kDefaultWait);
  return limits;
}

// A command that was started is seen through to its end, whatever became of the recording.
absl::StatusOr<int> FinishCommand(Recorder& recorder, const LaunchedCommand& launched,
                                  const absl::Status& outcome) {
  TT_RETURN_IF_ERROR(launched.StartupError());
  if (!outcome.ok()) SayError(outcome);
  if (!recorder.has_result())
    Say("no libtorch was loaded before the recording ended, so there is nothing to report");
  if (!recorder.survivors().empty()) {
    Say(fmt::format("the command left processes running. To trace them: torchtrace -p {}",
                    fmt::join(recorder.survivors(), ",")));
  }
  if (recorder.command_is_running()) Say("no longer tracing; waiting for the command to end");
  const int status = recorder.WaitForCommand();
  return status == kExitDone && !outcome.ok() ? kExitFailed : status;
}

}  // namespace

absl::StatusOr<int> Run(const RecordCommand& command) {
  for (const Check& check : CheckHost()) TT_RETURN_IF_ERROR(check.result.status());
  for (const pid_t pid : command.pids) TT_RETURN_IF_ERROR(Process::Open(pid).status());
  std::optional<LaunchedCommand> launched;
  if (command.pids.empty()) {
    TT_ASSIGN_OR_RETURN(launched, LaunchedCommand::Fork(command.command, InvokingUser()));
  }
  TT_ASSIGN_OR_RETURN(Signals signals, Signals::Capture(launched.has_value()));

  const pid_t pid = launched ? launched->pid() : command.pids.front();
  const std::string path = command.output.empty() ? DefaultCapturePath(pid) : command.output;
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<OutputFile> file, OutputFile::Create(path));
  const RecordingLimits limits = LimitsOf(command);
  Session session(command, limits, *file);
  TT_RETURN_IF_ERROR(session.FileStatus());

  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Recorder> recorder, Recorder::Create(session, signals));
  TT_RETURN_IF_ERROR(launched ? recorder->Launch(*launched, !command.no_pause)
                              : recorder->Attach(command.pids));
  absl::Status outcome = recorder->Run(limits, session);
  if (recorder->has_result()) outcome = session.Conclude(outcome);
  if (launched) return FinishCommand(*recorder, *launched, outcome);
  TT_RETURN_IF_ERROR(outcome);
  return kExitDone;
}

}  // namespace torchtrace
