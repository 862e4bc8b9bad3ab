// torchtrace -p PID, torchtrace -a, and torchtrace -- COMMAND
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <filesystem>

#include "absl/time/clock.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/recording_session.h"
#include "record/host_checks.h"
#include "record/recorder.h"
#include "record/shim_file.h"

namespace torchtrace {
namespace {

constexpr Nanos kDefaultWait = 5 * kSecond;

std::string DefaultCapturePath(std::string_view subject) {
  return fmt::format("torchtrace-{}-{}.ttrace", subject,
                     absl::FormatTime("%Y%m%d-%H%M%S", absl::Now(), absl::LocalTimeZone()));
}

RecordingLimits LimitsOf(const RecordCommand& command) {
  RecordingLimits limits{.duration = command.duration, .wait = command.wait};
  if (!limits.wait && !command.pids.empty()) limits.wait = command.duration.value_or(kDefaultWait);
  if (!limits.wait && command.all) limits.wait = command.duration;
  return limits;
}

// For a command, it also sets the variable that makes the driver load the shim.
absl::StatusOr<ProbeOptions> PrepareShim(const RecordCommand& command) {
  ProbeOptions options{.budget = command.budget,
                       .step_on = command.report.query.step_on,
                       .traces_heap = command.heap,
                       .finalizes_cupti = command.finalize_cupti};
  const absl::StatusOr<std::string> shim = FindShimFile();
  if (command.inject) {
    TT_ASSIGN_OR_RETURN(options.shim_to_inject, shim);
  }
  if (command.command.empty() || !options.allows_uprobes()) return options;
  const char* given = std::getenv(kInjectionVariable);
  if (given != nullptr && *given != '\0') {
    if (std::filesystem::path(given).filename() ==
        std::filesystem::path(shim.value_or("")).filename()) {
      options.shim_of_command = given;
    } else {
      Say(fmt::format("{} names another tool, and is left so. There will be no kernel times",
                      kInjectionVariable));
    }
  } else if (shim.ok()) {
    setenv(kInjectionVariable, shim->c_str(), 1);
    options.shim_of_command = *shim;
  }
  return options;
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
  TT_RETURN_IF_ERROR(RequireFitHost());
  for (const pid_t pid : command.pids) TT_RETURN_IF_ERROR(Process::Open(pid).status());
  std::optional<Cgroup> cgroup;
  if (!command.cgroup.empty()) {
    TT_ASSIGN_OR_RETURN(cgroup, Cgroup::Open(command.cgroup));
  }
  TT_ASSIGN_OR_RETURN(ProbeOptions options, PrepareShim(command));
  std::optional<LaunchedCommand> launched;
  if (!command.command.empty()) {
    TT_ASSIGN_OR_RETURN(launched, LaunchedCommand::Fork(command.command, InvokingUser()));
  }
  TT_ASSIGN_OR_RETURN(Signals signals, Signals::Capture(launched.has_value()));

  const std::string subject =
      command.all ? "all" : std::to_string(launched ? launched->pid() : command.pids.front());
  const RecordingLimits limits = LimitsOf(command);
  TT_ASSIGN_OR_RETURN(
      const std::unique_ptr<RecordingSession> session,
      RecordingSession::Create(
          command, limits, command.output.empty() ? DefaultCapturePath(subject) : command.output));
  TT_ASSIGN_OR_RETURN(
      const std::unique_ptr<Recorder> recorder,
      Recorder::Create(*session, signals,
                       {.schedule = command.schedule, .step_on = command.report.query.step_on},
                       std::move(options)));
  if (command.all) {
    recorder->AttachToAll(std::move(cgroup));
  } else {
    TT_RETURN_IF_ERROR(launched ? recorder->Launch(*launched, !command.no_pause)
                                : recorder->Attach(command.pids));
  }
  absl::Status outcome = recorder->Run(limits, *session);
  if (recorder->has_result()) outcome = session->Conclude(outcome);
  if (launched) return FinishCommand(*recorder, *launched, outcome);
  TT_RETURN_IF_ERROR(outcome);
  return kExitDone;
}

}  // namespace torchtrace
