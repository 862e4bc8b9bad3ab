#include "target/borrowed_thread.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include <csignal>

#include "target/memory.h"

namespace torchtrace {
namespace {

// All are held back but faults, which kill if they are blocked, and the one by which glibc has
// every thread follow a setuid, for which the caller waits.
constexpr uint64_t SignalsToHoldBack() {
  constexpr int kSetIdSignal = 33;
  uint64_t mask = ~uint64_t{0};
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS, kSetIdSignal})
    mask &= ~(uint64_t{1} << (signal - 1));
  return mask;
}

}  // namespace

BorrowedThread::~BorrowedThread() {
  const auto is_at_signal_return = [&] {
    return thread_.is_entering_system_call() && thread_.registers().sp() == frame_ + kWordBytes &&
           thread_.registers().system_call().number == SYS_rt_sigreturn;
  };
  while (is_following_ && !is_at_signal_return()) Advance().IgnoreError();
  if (is_following_ && wait_) ResumeWait(*wait_).IgnoreError();
}

// rt_sigreturn would forget how much of a timeout is left, and would deliver a signal that came
// meanwhile before the wait, which it should interrupt. So the wait is entered in its place. Until
// the last step, rt_sigreturn still does all of it.
absl::Status BorrowedThread::ResumeWait(const SystemCall& wait) {
  const bool has_timeout = original_.ResumesTimeout();
  if (has_timeout && !kernel_remembers_timeout_) return absl::OkStatus();
  TT_RETURN_IF_ERROR(thread_.SetVectorState(vector_state_));
  TT_RETURN_IF_ERROR(thread_.SetSignalMask(signal_mask_));
  return thread_.SetRegisters(original_.Entering(has_timeout ? SYS_restart_syscall : wait.number));
}

absl::Status BorrowedThread::Begin() {
  TT_RETURN_IF_ERROR(SaveWayBack());
  TT_ASSIGN_OR_RETURN(const uint64_t address, MapTrampoline());
  trampoline_ = Trampoline(address);
  free_space_ = {address + Trampoline::Code().size(), address + Trampoline::kMappingBytes};
  const uint64_t stack = frame_ - kWordBytes;
  TT_RETURN_IF_ERROR(thread_.Write(address, Trampoline::Code()));
  TT_RETURN_IF_ERROR(
      thread_.Write(stack, {reinterpret_cast<const char*>(&glibc_.munmap), kWordBytes}));
  return RunStep(trampoline_.Begin(thread_.registers(), stack, glibc_.errno_location,
                                   glibc_.dlerror_offset))
      .status();
}

absl::Status BorrowedThread::SaveWayBack() {
  original_ = thread_.registers();
  TT_ASSIGN_OR_RETURN(vector_state_, thread_.VectorState());
  TT_ASSIGN_OR_RETURN(signal_mask_, thread_.SignalMask());
  const SignalFrame frame = MakeSignalFrame(wait_ ? original_.Rewound(wait_->number) : original_,
                                            vector_state_, signal_mask_, glibc_.signal_return);
  frame_ = frame.address;
  return thread_.Write(frame.address, frame.bytes);
}

absl::StatusOr<uint64_t> BorrowedThread::MapTrampoline() {
  const uint64_t arguments[] = {0,
                                Trampoline::kMappingBytes,
                                PROT_READ | PROT_EXEC,
                                MAP_PRIVATE | MAP_ANONYMOUS,
                                ~uint64_t{0},
                                0};
  // The registers come first: only the way back would undo the mask.
  TT_RETURN_IF_ERROR(thread_.SetRegisters(original_.Calling(glibc_.mmap, frame_, arguments)));
  TT_RETURN_IF_ERROR(thread_.SetSignalMask(signal_mask_ | SignalsToHoldBack()));
  do {
    TT_RETURN_IF_ERROR(Advance());
  } while (thread_.is_entering_system_call() ||
           thread_.registers().system_call().number != SYS_mmap);
  const int64_t result = thread_.registers().result();
  if (result > 0) return result;
  // Straight back, before mmap sets errno.
  TT_RETURN_IF_ERROR(
      thread_.SetRegisters(original_.Calling(glibc_.signal_return, frame_ + kWordBytes, {})));
  return SystemError(static_cast<int>(-result), "it cannot map executable memory",
                     "Start the job under torchtrace instead.");
}

absl::Status BorrowedThread::Advance() {
  if (thread_.is_entering_system_call() && thread_.registers().system_call().MayForgetTimeout())
    kernel_remembers_timeout_ = false;
  absl::Status status = thread_.RunToSystemCall(deadline_);
  is_following_ = status.ok();
  return status;
}

absl::StatusOr<uint64_t> BorrowedThread::RunStep(const Registers& start) {
  TT_RETURN_IF_ERROR(thread_.SetRegisters(start));
  while (true) {
    TT_RETURN_IF_ERROR(Advance());
    const std::optional<uint64_t> result = trampoline_.Report(thread_.registers());
    if (result && !thread_.is_entering_system_call()) return *result;
  }
}

absl::StatusOr<uint64_t> BorrowedThread::Place(std::string_view text) {
  if (text.size() >= free_space_.size()) return absl::InvalidArgumentError("a name is too long");
  TT_RETURN_IF_ERROR(thread_.Write(free_space_.start, text));
  return std::exchange(free_space_.start, free_space_.start + text.size() + 1);
}

absl::StatusOr<uint64_t> BorrowedThread::Call(uint64_t function,
                                              std::initializer_list<uint64_t> arguments) {
  return RunStep(trampoline_.Call(thread_.registers(), function, arguments));
}

absl::StatusOr<int> BorrowedThread::CreateMemoryFile(std::string_view name) {
  TT_ASSIGN_OR_RETURN(const uint64_t placed, Place(name));
  TT_ASSIGN_OR_RETURN(const uint64_t result,
                      RunStep(trampoline_.CreateMemoryFile(thread_.registers(), placed)));
  const auto descriptor = static_cast<int>(result);
  if (descriptor < 0) return SystemError(-descriptor, "it cannot create a file in memory");
  return descriptor;
}

}  // namespace torchtrace
