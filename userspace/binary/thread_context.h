// What it takes on this processor to have a stopped thread make calls and then go back by itself.
// x86_64_context.cc implements it.
#pragma once

#include <sys/user.h>

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace torchtrace {

extern const uint32_t kSeccompArchitecture;
// The ptrace register set that holds all floating-point and vector state.
extern const int kVectorRegisterSet;

// By the text of a thread's /proc status.
bool HasShadowStack(std::string_view status);

// The offset in `code` of instructions that make the rt_sigreturn call.
std::optional<size_t> FindSignalReturn(std::string_view code);

// Those that the trampoline, dlopen and pthread_create may make, in any version of glibc.
std::span<const int> SystemCallsOfLoading();

struct SystemCall {
  int64_t number = -1;
  std::array<uint64_t, 6> arguments{};

  // It only waits, and the kernel resumes it after a stop: no EINTR and no short count.
  bool IsResumableWait() const;
  // It may overwrite the kernel's note of how much of an interrupted timeout is left.
  bool MayForgetTimeout() const;
};

// A thread's general registers, as ptrace gives them.
struct Registers {
  user_regs_struct raw{};

  uint64_t pc() const;
  uint64_t sp() const;
  uint64_t thread_pointer() const;
  // As StackCopy wants them.
  std::vector<uint64_t> ForUnwinding() const;

  // The one that the thread is entering or leaving. Its number is -1 if there is none.
  SystemCall system_call() const;
  int64_t result() const;
  // The stop cut the system call short, and the kernel means to resume it.
  bool IsInterrupted() const;
  // It would resume it through restart_syscall, with what is left of the timeout.
  bool ResumesTimeout() const;
  // Has the kernel make the call afresh, unless a signal handler runs first.
  void RepeatSystemCall();

  // For a thread that is entering a system call: it makes `number` instead.
  Registers Entering(int64_t number) const;
  // The interrupted call once more, as `number`, from its instruction.
  Registers Rewound(int64_t number) const;
  Registers Calling(uint64_t function, uint64_t stack, std::span<const uint64_t> arguments) const;
};

// A thread in restart_syscall no longer shows which call it made. The code that ends at its
// program counter does.
inline constexpr size_t kCodeBeforeCallBytes = 40;
std::optional<int64_t> RestartedSystemCall(std::string_view code);

// To be written below a thread's stack and red zone. A function that is entered with its stack at
// `address` returns through rt_sigreturn, which restores the thread.
struct SignalFrame {
  uint64_t address = 0;
  std::string bytes;
};
SignalFrame MakeSignalFrame(const Registers& registers, std::string_view vector_state,
                            uint64_t signal_mask, uint64_t signal_return);

// Code for a mapping of its own. Each step ends in a harmless system call, its report, after which
// a tracer may set up another step. If none does, it closes its file, restores errno and dlerror's
// state, unmaps itself and returns to the signal frame.
class Trampoline {
 public:
  static constexpr uint64_t kMappingBytes = 16 << 10;
  static std::string_view Code();

  explicit Trampoline(uint64_t address) : address_(address) {}

  // The first step. `stack` holds munmap's address, and lies just below the signal frame.
  // `dlerror_offset` leads from errno to dlerror's state, or is 0.
  Registers Begin(Registers now, uint64_t stack, uint64_t errno_location,
                  int64_t dlerror_offset) const;
  // These follow a report.
  Registers Call(const Registers& now, uint64_t function,
                 std::span<const uint64_t> arguments) const;
  Registers CreateMemoryFile(const Registers& now, uint64_t name) const;

  // The step's result, if the thread is at a report.
  std::optional<uint64_t> Report(const Registers& now) const;

 private:
  uint64_t AddressOf(const char* label) const;

  uint64_t address_;
};

}  // namespace torchtrace
