#include "target/injector.h"

#include <fmt/format.h>
#include <sys/syscall.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <random>
#include <set>
#include <sstream>
#include <thread>

#include "absl/time/clock.h"
#include "target/library_loader.h"
#include "target/safe_point.h"
#include "target/seccomp_filter.h"

namespace torchtrace {
namespace {

constexpr std::string_view kRemedyByLaunching = "Start the job under torchtrace instead.";

absl::StatusOr<LibraryToLoad> ReadLibrary(const std::string& path, std::string_view start_symbol) {
  constexpr size_t kMaxLibraryBytes = size_t{256} << 20;
  TT_ASSIGN_OR_RETURN(std::string bytes, ReadFile(path, kMaxLibraryBytes));
  std::error_code error;
  return LibraryToLoad{std::filesystem::absolute(path, error), std::move(bytes),
                       std::string(start_symbol)};
}

absl::Status CheckRunsFreely(pid_t pid) {
  TT_ASSIGN_OR_RETURN(const std::string status, ReadFile(fmt::format("/proc/{}/status", pid)));
  if (const std::string_view tracer = StatusField(status, "TracerPid"); tracer != "0") {
    return Problem(absl::StatusCode::kFailedPrecondition,
                   fmt::format("process {} is already tracing it", tracer),
                   "Detach that debugger or tracer, and try again.");
  }
  if (StatusField(status, "State").starts_with('T')) {
    return Problem(absl::StatusCode::kFailedPrecondition, "it is stopped",
                   fmt::format("Resume it with `kill -CONT {}`, and try again.", pid));
  }
  return absl::OkStatus();
}

// In order of preference. A thread that waits loses no time, and is unlikely to hold a lock.
enum class Activity { kWaiting, kRunning, kNotToBeStopped };

// By the text of a thread's /proc syscall file.
Activity ActivityOf(const std::string& text) {
  SystemCall call;
  std::istringstream fields(text);
  if (!(fields >> call.number) || call.number < 0) return Activity::kRunning;
  for (uint64_t& argument : call.arguments) fields >> std::hex >> argument;
  return call.IsResumableWait() ? Activity::kWaiting : Activity::kNotToBeStopped;
}

// A process under seccomp may not read filters. In one container all inherit the same, and the
// tracer has lived through the same calls.
bool SharesTracersFilters(pid_t pid, std::string_view status) {
  const std::string own = ReadFile("/proc/thread-self/status").value_or("");
  const std::string_view count = StatusField(status, "Seccomp_filters");
  std::error_code error;
  return !count.empty() && count != "0" && count == StatusField(own, "Seccomp_filters") &&
         std::filesystem::equivalent("/proc/self/ns/mnt", fmt::format("/proc/{}/ns/mnt", pid),
                                     error);
}

// The thread's seccomp programs, unless they or a shadow stack would make loading harmful.
absl::StatusOr<std::vector<std::string>> CheckProtections(pid_t pid, TracedThread& thread) {
  const std::string status = thread.ProcFile("status");
  if (status.empty()) return NotNow("exiting");
  if (HasShadowStack(status))
    return Problem(absl::StatusCode::kFailedPrecondition, "it uses a shadow stack",
                   kRemedyByLaunching);
  const std::string_view mode = StatusField(status, "Seccomp");
  if (mode.empty() || mode == "0" || SharesTracersFilters(pid, status))
    return std::vector<std::string>();
  absl::StatusOr<std::vector<std::string>> programs = thread.SeccompPrograms();
  if (!programs.ok()) {
    return Problem(absl::StatusCode::kPermissionDenied, CauseOf(programs.status()),
                   "Run torchtrace as root on the host, or in the job's own container.");
  }
  // The stop alone would have the thread make this call.
  if (Registers registers = thread.registers();
      registers.ResumesTimeout() &&
      JudgeSystemCall(*programs, SYS_restart_syscall) != SeccompVerdict::kAllowed) {
    registers.RepeatSystemCall();
    TT_RETURN_IF_ERROR(thread.SetRegisters(registers));
  }
  for (const int number : SystemCallsOfLoading()) {
    const bool must_work = number == SYS_rt_sigreturn || number == SYS_restart_syscall ||
                           number == SYS_munmap || number == SYS_close;
    if (JudgeSystemCall(*programs, number) >
        (must_work ? SeccompVerdict::kAllowed : SeccompVerdict::kMayFail)) {
      return Problem(
          absl::StatusCode::kFailedPrecondition,
          fmt::format("its seccomp filter forbids system call {}, which loading needs", number),
          kRemedyByLaunching);
    }
  }
  return programs;
}

class Injection {
 public:
  Injection(const Process& process, AddressSpace& space, const GlibcRuntime& glibc,
            const LibraryToLoad& library, absl::Duration patience)
      : process_(process),
        space_(space),
        glibc_(glibc),
        library_(library),
        patience_(patience),
        judge_(space) {}

  absl::Status Run() {
    const absl::Time deadline = absl::Now() + patience_;
    for (absl::Duration pause = absl::Microseconds(200);;
         pause = std::min(pause * 1.2, absl::Milliseconds(20))) {
      if (process_.HasExited() || !space_.IsAlive()) return space_.Gone();
      judge_.Refresh();
      for (const pid_t tid : ThreadsByPreference()) {
        absl::Status status = TryThread(tid);
        if (!IsNotNow(status)) return status;
        obstacles_.insert(CauseOf(status));
        if (absl::Now() > deadline) break;
      }
      if (absl::Now() > deadline) return GiveUp();
      absl::SleepFor(pause);
    }
  }

 private:
  std::string SystemCallText(pid_t tid) const {
    return ReadFile(fmt::format("/proc/{}/task/{}/syscall", process_.pid(), tid)).value_or("");
  }

  // The main thread comes after its like, since signals for the process are meant to wake it.
  std::vector<pid_t> ThreadsByPreference() {
    std::vector<pid_t> tids = ListIds(fmt::format("/proc/{}/task", process_.pid()));
    std::ranges::shuffle(tids, random_);
    std::map<pid_t, std::pair<Activity, bool>> ranks;
    for (const pid_t tid : tids)
      ranks[tid] = {ActivityOf(SystemCallText(tid)), tid == process_.pid()};
    std::ranges::stable_sort(tids, {}, [&](pid_t tid) { return ranks[tid]; });
    return tids;
  }

  absl::Status TryThread(pid_t tid) {
    const std::string call = SystemCallText(tid);
    const Activity activity = ActivityOf(call);
    if (activity == Activity::kNotToBeStopped)
      return NotNow("in a system call that a stop would disturb");
    if (const auto known = unsafe_waits_.find(call); known != unsafe_waits_.end())
      return known->second;

    if (seen_.insert(tid).second) {
      // Reading the libraries on its stack may take a second, so it is not held for that.
      absl::StatusOr<ThreadMoment> moment;
      TT_RETURN_IF_ERROR(WhileStopped(tid, [&](TracedThread& thread) {
        return (moment = judge_.Capture(thread.registers())).status();
      }));
      TT_RETURN_IF_ERROR(judge_.Judge(*moment));
      return TryThread(tid);
    }
    return WhileStopped(tid, [&](TracedThread& thread) {
      const absl::StatusOr<ThreadMoment> moment = judge_.Capture(thread.registers());
      absl::Status verdict = moment.ok() ? judge_.Judge(*moment) : moment.status();
      if (verdict.ok()) return LoadThrough(thread, *moment);
      if (activity == Activity::kWaiting && thread.registers().IsInterrupted())
        unsafe_waits_.emplace(call, verdict);
      return verdict;
    });
  }

  // On a thread of its own, whose exit lets go of the traced one in whatever state that is.
  absl::Status WhileStopped(pid_t tid, absl::FunctionRef<absl::Status(TracedThread&)> work) {
    const auto stop_and_work = [&]() -> absl::Status {
      TracedThread thread(process_.pid(), tid);
      TT_RETURN_IF_ERROR(thread.Stop());
      if (!space_.IsAlive()) return space_.Gone();
      TT_ASSIGN_OR_RETURN(seccomp_programs_, CheckProtections(process_.pid(), thread));
      return work(thread);
    };
    absl::Status status;
    std::thread([&] { status = stop_and_work(); }).join();
    return status;
  }

  absl::Status LoadThrough(TracedThread& thread, const ThreadMoment& moment) {
    if (!moment.wait && thread.MayBeInRestartableSequence())
      return NotNow("in a restartable sequence");
    // The lock's holder may be waiting for something that this thread holds.
    if (IsLoaderLocked(glibc_, space_.memory()))
      return NotNow("kept out by the dynamic loader's lock");

    const absl::Duration allowed = std::max(patience_, absl::Seconds(1));
    BorrowedThread borrowed(thread, glibc_, moment.wait, absl::Now() + allowed);
    absl::Status status = borrowed.Begin();
    if (status.ok()) {
      const bool may_copy =
          JudgeSystemCall(seccomp_programs_, SYS_memfd_create) != SeccompVerdict::kMayKill;
      status = LibraryLoader(process_, space_.memory(), glibc_, borrowed)
                   .LoadAndStart(library_, may_copy);
    }
    if (!absl::IsDeadlineExceeded(status)) return status;
    return Problem(status.code(),
                   fmt::format("loading did not end within {}", absl::FormatDuration(allowed)),
                   "Another thread may hold the dynamic loader's lock. The borrowed thread will go "
                   "back to its work by itself. Try again later.");
  }

  absl::Status GiveUp() const {
    return Problem(absl::StatusCode::kDeadlineExceeded,
                   fmt::format("no thread came to a safe point within {}: they were {}",
                               absl::FormatDuration(patience_), fmt::join(obstacles_, ", or ")),
                   "Nothing was loaded. Try again, or start the job under torchtrace.");
  }

  const Process& process_;
  AddressSpace& space_;
  const GlibcRuntime& glibc_;
  const LibraryToLoad& library_;
  absl::Duration patience_;
  SafePointJudge judge_;
  std::minstd_rand random_{static_cast<uint32_t>(absl::ToUnixNanos(absl::Now()))};
  std::set<pid_t> seen_;
  // By the call's text, which includes the stack pointer. A thread is not woken for these again.
  std::map<std::string, absl::Status> unsafe_waits_;
  std::set<std::string> obstacles_;
  std::vector<std::string> seccomp_programs_;  // Of the thread that is stopped.
};

absl::Status InjectUnexplained(const Process& process, const std::string& library_path,
                               std::string_view start_symbol, absl::Duration patience) {
  TT_ASSIGN_OR_RETURN(const LibraryToLoad library, ReadLibrary(library_path, start_symbol));
  TT_ASSIGN_OR_RETURN(AddressSpace space, AddressSpace::Open(process.pid()));
  TT_RETURN_IF_ERROR(CheckRunsFreely(process.pid()));
  TT_ASSIGN_OR_RETURN(const GlibcRuntime glibc, FindGlibcRuntime(space));
  return Injection(process, space, glibc, library, patience).Run();
}

}  // namespace

absl::Status InjectLibrary(const Process& process, const std::string& library_path,
                           std::string_view start_symbol, absl::Duration patience) {
  return Explain(InjectUnexplained(process, library_path, start_symbol, patience),
                 fmt::format("cannot inject into process {}", process.pid()));
}

}  // namespace torchtrace
