#include "record/recorder.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <utility>

#include "absl/time/clock.h"
#include "record/diagnosis.h"
#include "record/kernel_clock.h"
#include "record/self_test.h"

namespace torchtrace {
namespace {

// Events point at Python objects, which must be read while they live.
constexpr Nanos kDrainInterval = 10 * kMillisecond;

constexpr Nanos kUsualTrapCost = kMicrosecond;

// Its windows are short, and its samples few.
constexpr uint32_t kAgentRingBytes = 16 << 20;
// After so long it tries again what has failed, and warns again.
constexpr Nanos kAgentPatience = 600 * kSecond;

// Each process takes a descriptor for each kind of probe.
void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

CaptureInfo WithMachineDetails(CaptureInfo info, Nanos probe_cost) {
  utsname system{};
  uname(&system);
  info.time = KernelNow();
  info.wall_clock = absl::GetCurrentTimeNanos();
  info.host = system.nodename;
  info.tracer_version = TORCHTRACE_VERSION;
  info.probe_cost = probe_cost;
  return info;
}

void Await(std::initializer_list<int> fds, Nanos longest) {
  std::vector<pollfd> watched;
  for (const int fd : fds) watched.push_back({.fd = fd, .events = POLLIN});
  const timespec timeout{.tv_sec = longest / kSecond, .tv_nsec = longest % kSecond};
  ppoll(watched.data(), watched.size(), &timeout, nullptr);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Recorder>> Recorder::Create(RecordSink& sink, Signals& signals,
                                                           CaptureInfo info, ProbeOptions options) {
  RaiseDescriptorLimit();
  TT_ASSIGN_OR_RETURN(std::unique_ptr<ProbePrograms> programs,
                      ProbePrograms::Load(options.traces_heap,
                                          options.is_agent ? kAgentRingBytes : kUsualRingBytes));
  std::unique_ptr<Recorder> recorder(
      new Recorder(std::move(programs), sink, signals, std::move(options)));
  ProbeContext& context = recorder->context_;
  if (context.options.is_agent) context.inspector.RetryFailuresAfter(kAgentPatience);
  if (context.options.allows_uprobes()) {
    TT_ASSIGN_OR_RETURN(context.trap_cost, TestProbes(context.programs, context.closer));
  }
  if (const std::optional<double> budget = context.options.budget) {
    context.programs.SetTrapCost(context.trap_cost > 0 ? context.trap_cost : kUsualTrapCost);
    info.budget = static_cast<uint32_t>(std::lround(*budget * 1e6));
  }
  sink.Consume(WithMachineDetails(std::move(info), context.trap_cost));
  const absl::Status sampling = recorder->sampler_.Start();
  context.is_sampling = sampling.ok();
  if (!context.options.allows_uprobes()) {
    TT_RETURN_IF_ERROR(Explain(sampling, "cannot sample", "Use --exact, which needs no timer."));
  } else if (!sampling.ok()) {
    context.notices.Add(fmt::format(
        "There are no samples, so time outside ops is not explained: {}.", CauseOf(sampling)));
  }
  return recorder;
}

void Recorder::AttachToAll(std::optional<Cgroup> cgroup) {
  last_sweep_ = KernelNow();
  job_.Sweep(finder_.emplace(std::move(cgroup)), std::nullopt);
}

void Recorder::SweepIfDue() {
  // A look at every process of a large machine takes long, and may have only a twentieth of the
  // time. An agent's has a tenth of that.
  const Nanos patience = context_.options.is_agent ? 10 : 1;
  const Nanos shortest_rest = patience * 100 * kMillisecond;
  const Nanos rest_per_cost = patience * 20;
  const Nanos started = KernelNow();
  if (!finder_ || started < next_sweep_) return;
  job_.Sweep(*finder_, std::exchange(last_sweep_, started));
  next_sweep_ = started + std::max(shortest_rest, rest_per_cost * (KernelNow() - started));
}

bool Recorder::IsOver() const {
  if (holder_) return !command_is_running();
  return !finder_ && job_.IsOver();
}

absl::Status Recorder::NothingTraced() const {
  if (!finder_) return NoLibtorch(roots_, job_.Unreadable());
  return Problem(absl::StatusCode::kFailedPrecondition, "no libtorch was found in any process",
                 "Check that the job runs, and is within --cgroup if you gave one. A program that "
                 "has libtorch linked in statically needs -p PID.");
}

absl::Status Recorder::Attach(const std::vector<pid_t>& pids) {
  roots_ = pids;
  TT_RETURN_IF_ERROR(job_.Adopt(pids));
  const absl::Status unreadable = job_.Unreadable();
  const bool worth_waiting = job_.CanGainCode() && !absl::IsPermissionDenied(unreadable);
  return job_.ever_traced() || worth_waiting ? absl::OkStatus() : NoLibtorch(roots_, unreadable);
}

absl::Status Recorder::Launch(LaunchedCommand& command, bool pause) {
  roots_ = {command.pid()};
  TT_RETURN_IF_ERROR(job_.AdoptLaunched(command.pid()));
  holder_.emplace(command.pid());
  if (const absl::Status seized =
          pause && context_.options.allows_uprobes() ? holder_->Seize() : absl::OkStatus();
      !seized.ok()) {
    context_.notices.Add(
        fmt::format("The command could not be paused while probes went in ({}), so its first ops "
                    "may be missing.",
                    CauseOf(seized)));
  }
  return command.Run();
}

absl::Status Recorder::Run(const RecordingLimits& limits, RecordingObserver& observer) {
  absl::Status outcome = Follow(limits, observer);
  if (outcome.ok() && !holder_ && !job_.ever_traced() && !context_.options.is_agent)
    outcome = NothingTraced();
  const Nanos end = KernelNow();
  if (holder_ && !command_is_running()) survivors_ = job_.Survivors();
  job_.End(end);
  ReleaseCommand();
  context_.sink.Consume(CaptureEnd{end});
  return outcome;
}

absl::Status Recorder::Follow(const RecordingLimits& limits, RecordingObserver& observer) {
  const auto deadline_after = [](std::optional<Nanos> limit) {
    return limit ? KernelNow() + *limit : std::numeric_limits<Nanos>::max();
  };
  if (!job_.ever_traced() && !holder_) observer.OnWaiting();
  if (!context_.options.shim_to_inject.empty()) job_.Update();
  std::optional<Nanos> live_since;
  Nanos deadline = deadline_after(limits.wait);
  for (bool stop = false;;) {
    if (!live_since && job_.ever_traced()) deadline = deadline_after(std::nullopt);
    const auto is_ready = [&] {
      return context_.options.is_agent ||
             (job_.ever_traced() &&
              ((!context_.inspector.is_opening() && !job_.IsGettingReady()) || stop || IsOver()));
    };
    if (!live_since && is_ready()) {
      TT_RETURN_IF_ERROR(observer.OnLive(job_.TracedProcesses()));
      live_since = KernelNow();
      deadline = deadline_after(limits.duration);
    }
    const Nanos now = KernelNow();
    if (stop || IsOver() || now >= deadline) return absl::OkStatus();
    context_.pump.DrainThrough(now);
    if (live_since) TT_RETURN_IF_ERROR(observer.OnProgress(ProgressAt(now, *live_since)));
    if (observer.HasEnough()) return absl::OkStatus();
    const Nanos next_drain = std::min(now + kDrainInterval, deadline);
    Await({signals_.fd(), programs_->lifecycle().fd()},
          std::max<Nanos>(next_drain - KernelNow(), 0));
    stop = TakeSignals(&observer);
    if (holder_) holder_->Service([this](pid_t pid) { return job_.OnPause(pid); });
    SweepIfDue();
    sampler_.Adjust(now, context_.demand.FillsMachineWithPool());
    if (context_.options.is_agent) context_.notices.ForgetEvery(kAgentPatience, now);
    job_.Update();
  }
}

Progress Recorder::ProgressAt(Nanos now, Nanos live_since) const {
  const double used_calls =
      static_cast<double>(context_.calls.calls().size()) / double{kMaxCallPlans};
  return {.time = now,
          .elapsed = now - live_since,
          .events = context_.translator.event_count(),
          .lost_events = programs_->lost_events(),
          .used_ids = std::max(context_.names.used_share(), used_calls)};
}

bool Recorder::TakeSignals(RecordingObserver* observer) {
  bool stop = false;
  while (const std::optional<Signal> signal = signals_.Take()) {
    // Whoever signals torchtrace takes it for the command that it stands in front of.
    if (!signal->from_terminal && command_is_running()) kill(roots_.front(), signal->number);
    if (observer != nullptr) observer->OnSignal(*signal);
    stop |= signal->asks_to_stop;
  }
  return stop;
}

void Recorder::ReleaseCommand() {
  if (!holder_) return;
  holder_->ReleaseAll();
  // Printing the report may block, and no thread should be waiting for the tracer by then.
  const Nanos deadline = KernelNow() + 200 * kMillisecond;
  while (holder_->holding() && KernelNow() < deadline) TendCommand(kMillisecond);
}

int Recorder::WaitForCommand() {
  while (command_is_running()) TendCommand(kSecond);
  return ShellExitStatus(holder_.value().command_status().value());
}

void Recorder::TendCommand(Nanos longest) {
  Await({signals_.fd()}, longest);
  TakeSignals(nullptr);
  holder_.value().Service([](pid_t /*pid*/) { return false; });
}

}  // namespace torchtrace
