#include "target/traced_thread.h"

#include <elf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <linux/filter.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/time/clock.h"
#include "target/mappings.h"
#include "target/process.h"

namespace torchtrace {

TracedThread::~TracedThread() {
  if (is_stopped_) ptrace(PTRACE_DETACH, tid_, nullptr, undelivered_signal_);
}

absl::Status TracedThread::Stop() {
  prctl(PR_SET_TIMERSLACK, 1);  // AwaitStop naps for microseconds.
  // Without this option, a stop at a system call would turn into SIGTRAP if the tracer died.
  if (ptrace(PTRACE_SEIZE, tid_, nullptr, long{PTRACE_O_TRACESYSGOOD}) != 0)
    return ExplainRefusal(errno);
  // This also shows that the id has not passed to a thread of another process.
  memory_ =
      UniqueFd(open(fmt::format("/proc/{}/task/{}/mem", pid_, tid_).c_str(), O_WRONLY | O_CLOEXEC));
  if (!memory_.valid()) return ExplainRefusal(errno);
  if (ptrace(PTRACE_INTERRUPT, tid_, nullptr, nullptr) != 0) return NotNow("exiting");
  const absl::StatusOr<StopKind> stop = AwaitStop(absl::Now() + absl::Milliseconds(500));
  if (!stop.ok()) return NotNow("exiting, or busy in the kernel");
  if (*stop == StopKind::kJobControl) return NotNow("stopped");

  // A thread that was seen running may just have entered a call such as epoll_wait, which fails
  // at any stop. close is the one call that has done its work when it says EINTR.
  const int64_t call = registers_.system_call().number;
  if (call >= 0 && call != SYS_close && registers_.result() == -EINTR) {
    Registers repeating = registers_;
    repeating.RepeatSystemCall();
    if (!SetRegisters(repeating).ok()) return NotNow("exiting");
  }
  return *stop == StopKind::kInterrupt ? absl::OkStatus() : NotNow("in a signal handler");
}

absl::Status TracedThread::ExplainRefusal(int error) const {
  const std::string status = ProcFile("status");
  const std::string_view state = StatusField(status, "State");
  if (error == ESRCH || state.empty() || state[0] == 'Z' || state[0] == 'X')
    return NotNow("exiting");
  if (error == EPERM && StatusField(status, "TracerPid") != "0") return NotNow("being traced");
  return SystemError(error, fmt::format("cannot attach to thread {}", tid_), kRemedyForAccess);
}

absl::StatusOr<TracedThread::StopKind> TracedThread::AwaitStop(absl::Time deadline) {
  siginfo_t event{};
  for (absl::Duration nap = absl::Microseconds(5);;
       nap = std::min(nap * 1.5, absl::Milliseconds(2))) {
    // A signal whose stop has been consumed is lost if the tracer dies, hence WNOWAIT. An exit is
    // left to the process's parent.
    if (waitid(P_PID, tid_, &event, WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0)
      return Problem(absl::StatusCode::kNotFound, "it exited or called exec");
    if (event.si_pid != 0) break;
    if (absl::Now() > deadline) return absl::DeadlineExceededError("the call took too long");
    absl::SleepFor(nap);
  }
  is_stopped_ = true;
  const int signal = event.si_status & 0xff;
  StopKind kind = StopKind::kSignal;
  if (signal == (SIGTRAP | 0x80)) kind = StopKind::kSystemCall;
  if (event.si_status >> 8 == PTRACE_EVENT_STOP)
    kind = signal == SIGTRAP ? StopKind::kInterrupt : StopKind::kJobControl;
  undelivered_signal_ = kind == StopKind::kSignal ? signal : 0;
  iovec place{&registers_.raw, sizeof registers_.raw};
  TT_RETURN_IF_ERROR(Request(PTRACE_GETREGSET, NT_PRSTATUS, &place));
  return kind;
}

absl::Status TracedThread::RunToSystemCall(absl::Time deadline) {
  while (true) {
    if (ptrace(PTRACE_SYSCALL, tid_, nullptr, undelivered_signal_) != 0)
      return SystemError(errno, "ptrace");
    is_stopped_ = false;
    TT_ASSIGN_OR_RETURN(const StopKind stop, AwaitStop(deadline));
    if (stop == StopKind::kSystemCall) break;
    if (stop == StopKind::kJobControl) {
      return Problem(absl::StatusCode::kFailedPrecondition, "it was stopped meanwhile",
                     "Resume it, and try again.");
    }
  }
  is_entering_ = !is_entering_;
  return absl::OkStatus();
}

absl::Status TracedThread::Request(int request, uint64_t address, const void* data) const {
  if (ptrace(static_cast<__ptrace_request>(request), tid_, address, data) >= 0)
    return absl::OkStatus();
  return SystemError(errno, "ptrace");
}

absl::Status TracedThread::SetRegisters(const Registers& registers) {
  registers_ = registers;
  const iovec place{&registers_.raw, sizeof registers_.raw};
  return Request(PTRACE_SETREGSET, NT_PRSTATUS, &place);
}

absl::StatusOr<std::string> TracedThread::VectorState() const {
  std::string state(64 << 10, '\0');
  iovec place{state.data(), state.size()};
  TT_RETURN_IF_ERROR(Request(PTRACE_GETREGSET, kVectorRegisterSet, &place));
  state.resize(place.iov_len);
  return state;
}

absl::Status TracedThread::SetVectorState(std::string state) {
  const iovec place{state.data(), state.size()};
  return Request(PTRACE_SETREGSET, kVectorRegisterSet, &place);
}

absl::StatusOr<uint64_t> TracedThread::SignalMask() const {
  uint64_t mask = 0;
  TT_RETURN_IF_ERROR(Request(PTRACE_GETSIGMASK, sizeof mask, &mask));
  return mask;
}

absl::Status TracedThread::SetSignalMask(uint64_t mask) {
  return Request(PTRACE_SETSIGMASK, sizeof mask, &mask);
}

absl::Status TracedThread::Write(uint64_t address, std::string_view bytes) {
  const ssize_t written =
      pwrite(memory_.get(), bytes.data(), bytes.size(), static_cast<off_t>(address));
  if (written == static_cast<ssize_t>(bytes.size())) return absl::OkStatus();
  return SystemError(written < 0 ? errno : EIO, "cannot write to its memory");
}

bool TracedThread::MayBeInRestartableSequence() const {
  constexpr int kGetRseqConfiguration = 0x420f;
  constexpr uint64_t kCurrentSequenceOffset = 8;
  uint64_t configuration[3] = {};  // It starts with the address of the thread's struct rseq.
  return Request(kGetRseqConfiguration, sizeof configuration, configuration).ok() &&
         configuration[0] != 0 &&
         ptrace(PTRACE_PEEKDATA, tid_, configuration[0] + kCurrentSequenceOffset, nullptr) != 0;
}

absl::StatusOr<std::vector<std::string>> TracedThread::SeccompPrograms() const {
  std::vector<std::string> programs;
  while (true) {
    std::string program(BPF_MAXINSNS * sizeof(sock_filter), '\0');
    const long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid_, programs.size(), program.data());
    if (length < 0 && errno == ENOENT) return programs;
    if (length < 0) return SystemError(errno, "cannot read its seccomp filter");
    programs.push_back(program.substr(0, length * sizeof(sock_filter)));
  }
}

std::string TracedThread::ProcFile(std::string_view name) const {
  return ReadFile(fmt::format("/proc/{}/task/{}/{}", pid_, tid_, name)).value_or("");
}

}  // namespace torchtrace
