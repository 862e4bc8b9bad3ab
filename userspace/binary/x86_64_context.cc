#include <cpuid.h>
#include <elf.h>
#include <linux/audit.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/ucontext.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "base/ranges.h"
#include "binary/thread_context.h"

// Between steps it keeps errno's address in rbx and its value in r12, its file in r13, and the
// offset and value of dlerror's state in r14 and r15.
asm(R"(
  .pushsection .rodata
kTrampolineBegin:
  fninit
  call *%rax
  mov %rax, %rbx
  mov (%rbx), %r12d
  test %r14, %r14
  jz 1f
  mov (%rbx,%r14), %r15
  movq $0, (%rbx,%r14)
  jmp 1f
kTrampolineCreate:
  syscall
  mov %rax, %r13
  jmp 1f
kTrampolineCall:
  call *%rax
1:
  mov %rax, %rdi
  mov $39, %eax  # getpid
  syscall
kTrampolineReported:
  test %r13, %r13
  js 2f
  mov %r13, %rdi
  mov $3, %eax  # close
  syscall
2:
  mov %r12d, (%rbx)
  test %r14, %r14
  jz 3f
  mov %r15, (%rbx,%r14)
3:
  lea kTrampolineBegin(%rip), %rdi
  mov $16384, %esi
  ret  # To munmap, which returns to the signal frame.
kTrampolineEnd:
  .popsection
)");

extern "C" [[gnu::visibility("hidden")]] const char kTrampolineBegin[], kTrampolineCreate[],
    kTrampolineCall[], kTrampolineReported[], kTrampolineEnd[];

namespace torchtrace {
namespace {

static_assert(SYS_getpid == 39 && SYS_close == 3 && Trampoline::kMappingBytes == 16384);

// The kernel's own error numbers, which only a tracer sees.
constexpr int64_t kRestartUnlessRefused = -512;
constexpr int64_t kRestartAlways = -513;
constexpr int64_t kRestartUnlessHandled = -514;
constexpr int64_t kRestartWithTimeLeft = -516;

constexpr uint64_t kNoSystemCall = ~uint64_t{0};

template <typename T>
void StoreAt(std::string& bytes, size_t offset, const T& value) {
  std::memcpy(bytes.data() + offset, &value, sizeof value);
}

// The size of the thread's XSAVE area in a signal frame. ptrace always leaves room for AMX's tiles,
// but rt_sigreturn drops all vector state if told of more than the thread has been given.
uint32_t SizeInSignalFrame(uint64_t enabled, uint64_t in_use) {
  constexpr uint64_t kTileData = uint64_t{1} << 18;
  const uint64_t features = enabled & (in_use | ~kTileData);
  uint32_t end = 576;  // Of the legacy area and the header.
  for (unsigned feature = 2; feature < 64; ++feature) {
    unsigned size = 0, offset = 0, unused = 0;
    if ((features >> feature & 1) != 0)
      __get_cpuid_count(0xd, feature, &size, &offset, &unused, &unused);
    end = std::max(end, offset + size);
  }
  return end;
}

// ptrace's XSAVE area, with the marks by which rt_sigreturn knows one.
std::string MarkedVectorState(std::string_view state) {
  constexpr size_t kSoftwareBytes = 464;
  constexpr size_t kHeader = 512;
  uint64_t enabled = 0;
  uint64_t in_use = 0;
  std::memcpy(&enabled, state.data() + kSoftwareBytes, sizeof enabled);
  std::memcpy(&in_use, state.data() + kHeader, sizeof in_use);
  const uint32_t size = SizeInSignalFrame(enabled, in_use);
  const struct {
    uint32_t magic, size_with_mark;
    uint64_t features;
    uint32_t size, padding[7];
  } description{FP_XSTATE_MAGIC1, size + 4, in_use | 3, size};

  std::string marked(state);
  marked.resize(std::max<size_t>(state.size(), size) + 4);
  StoreAt(marked, kSoftwareBytes, description);
  // Some kernels look for the mark at the end of the thread's whole area, whatever they are told.
  for (const size_t end : {size_t{size}, marked.size() - 4}) StoreAt(marked, end, FP_XSTATE_MAGIC2);
  return marked;
}

}  // namespace

const uint32_t kSeccompArchitecture = AUDIT_ARCH_X86_64;
const int kVectorRegisterSet = NT_X86_XSTATE;

bool HasShadowStack(std::string_view status) {
  return status.find("\nx86_Thread_features:\tshstk") != std::string_view::npos;
}

std::optional<size_t> FindSignalReturn(std::string_view code) {
  using std::string_view_literals::operator""sv;
  // mov $15 to rax or to eax, and syscall.
  for (const auto pattern : {"\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv, "\xb8\x0f\0\0\0\x0f\x05"sv}) {
    if (const size_t at = code.find(pattern); at != std::string_view::npos) return at;
  }
  return std::nullopt;
}

std::span<const int> SystemCallsOfLoading() {
  static constexpr int kCalls[] = {SYS_getpid,
                                   SYS_mmap,
                                   SYS_munmap,
                                   SYS_mprotect,
                                   SYS_madvise,
                                   SYS_brk,
                                   SYS_open,
                                   SYS_openat,
                                   SYS_read,
                                   SYS_pread64,
                                   SYS_stat,
                                   SYS_fstat,
                                   SYS_newfstatat,
                                   SYS_close,
                                   SYS_futex,
                                   SYS_getrandom,
                                   SYS_sched_yield,
                                   SYS_sched_getaffinity,
                                   SYS_clock_nanosleep,
                                   SYS_clone,
                                   SYS_clone3,
                                   SYS_set_robust_list,
                                   SYS_rseq,
                                   SYS_prctl,
                                   SYS_rt_sigaction,
                                   SYS_rt_sigprocmask,
                                   SYS_rt_sigreturn,
                                   SYS_restart_syscall};
  return kCalls;
}

bool SystemCall::IsResumableWait() const {
  if (number == SYS_futex) {
    const int operation = static_cast<int>(arguments[1]) & FUTEX_CMD_MASK;
    return operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET;
  }
  constexpr int64_t kWaits[] = {SYS_read,          SYS_readv,           SYS_poll,
                                SYS_ppoll,         SYS_select,          SYS_pselect6,
                                SYS_nanosleep,     SYS_clock_nanosleep, SYS_pause,
                                SYS_rt_sigsuspend, SYS_wait4,           SYS_waitid,
                                SYS_accept,        SYS_accept4,         SYS_restart_syscall};
  return std::ranges::count(kWaits, number) != 0;
}

bool SystemCall::MayForgetTimeout() const {
  return number == SYS_nanosleep || number == SYS_clock_nanosleep || number == SYS_rt_sigreturn ||
         number == SYS_restart_syscall;
}

uint64_t Registers::pc() const { return raw.rip; }
uint64_t Registers::sp() const { return raw.rsp; }
uint64_t Registers::thread_pointer() const { return raw.fs_base; }

std::vector<uint64_t> Registers::ForUnwinding() const {
  return {raw.rax, raw.rdx, raw.rcx, raw.rbx, raw.rsi, raw.rdi, raw.rbp, raw.rsp, raw.r8,
          raw.r9,  raw.r10, raw.r11, raw.r12, raw.r13, raw.r14, raw.r15, raw.rip};
}

SystemCall Registers::system_call() const {
  return {static_cast<int64_t>(raw.orig_rax), {raw.rdi, raw.rsi, raw.rdx, raw.r10, raw.r8, raw.r9}};
}

int64_t Registers::result() const { return static_cast<int64_t>(raw.rax); }

bool Registers::IsInterrupted() const {
  return system_call().number >= 0 &&
         (result() == kRestartUnlessRefused || result() == kRestartAlways ||
          result() == kRestartUnlessHandled || result() == kRestartWithTimeLeft);
}

bool Registers::ResumesTimeout() const {
  return IsInterrupted() && result() == kRestartWithTimeLeft;
}

void Registers::RepeatSystemCall() { raw.rax = kRestartUnlessHandled; }

Registers Registers::Entering(int64_t number) const {
  Registers entering = *this;
  entering.raw.orig_rax = number;
  return entering;
}

Registers Registers::Rewound(int64_t number) const {
  Registers rewound = *this;
  rewound.raw.rax = number;
  rewound.raw.rip -= 2;
  // A sleep that asked for the time left has been told it, and need not start over.
  if (ResumesTimeout() && number == SYS_nanosleep && raw.rsi != 0) rewound.raw.rdi = raw.rsi;
  if (ResumesTimeout() && number == SYS_clock_nanosleep && raw.r10 != 0) rewound.raw.rdx = raw.r10;
  return rewound;
}

Registers Registers::Calling(uint64_t function, uint64_t stack,
                             std::span<const uint64_t> arguments) const {
  constexpr uint64_t kDirectionFlag = 1 << 10;
  Registers calling = *this;
  user_regs_struct& next = calling.raw;
  const std::array places = {&next.rdi, &next.rsi, &next.rdx, &next.rcx, &next.r8, &next.r9};
  for (size_t i = 0; i < arguments.size(); ++i) *places.at(i) = arguments[i];
  next.rip = function;
  next.rsp = stack;
  next.eflags &= ~kDirectionFlag;
  next.orig_rax = kNoSystemCall;  // Or the kernel would rewind it.
  return calling;
}

std::optional<int64_t> RestartedSystemCall(std::string_view code) {
  std::optional<int64_t> found;
  for (const int number : {SYS_poll, SYS_nanosleep, SYS_futex, SYS_clock_nanosleep}) {
    const char move_to_eax[] = {'\xb8', static_cast<char>(number), 0, 0, 0};
    if (code.find({move_to_eax, sizeof move_to_eax}) == std::string_view::npos) continue;
    if (found) return std::nullopt;
    found = number;
  }
  return found;
}

SignalFrame MakeSignalFrame(const Registers& registers, std::string_view vector_state,
                            uint64_t signal_mask, uint64_t signal_return) {
  constexpr uint64_t kRedZoneBytes = 128;
  constexpr uint64_t kHasXsaveAndStackSegment = 7;
  const user_regs_struct& raw = registers.raw;
  const std::string vectors = MarkedVectorState(vector_state);
  const uint64_t vectors_address = AlignDown(raw.rsp - kRedZoneBytes - vectors.size(), 64);

  ucontext_t context{.uc_flags = kHasXsaveAndStackSegment};
  // rt_sigreturn ignores flags that make no sense, and so leaves the alternate stack as it is.
  context.uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE;
  const uint64_t general[] = {raw.r8,
                              raw.r9,
                              raw.r10,
                              raw.r11,
                              raw.r12,
                              raw.r13,
                              raw.r14,
                              raw.r15,
                              raw.rdi,
                              raw.rsi,
                              raw.rbp,
                              raw.rbx,
                              raw.rdx,
                              raw.rax,
                              raw.rcx,
                              raw.rsp,
                              raw.rip,
                              raw.eflags,
                              raw.cs | raw.ss << 48};
  std::memcpy(context.uc_mcontext.gregs, general, sizeof general);
  std::memcpy(&context.uc_mcontext.fpregs, &vectors_address, sizeof vectors_address);
  std::memcpy(&context.uc_sigmask, &signal_mask, sizeof signal_mask);

  SignalFrame frame{AlignDown(vectors_address - sizeof context, 16) - sizeof signal_return};
  frame.bytes.resize(vectors_address - frame.address);
  StoreAt(frame.bytes, 0, signal_return);
  StoreAt(frame.bytes, sizeof signal_return, context);
  frame.bytes += vectors;
  return frame;
}

std::string_view Trampoline::Code() {
  return {kTrampolineBegin, Trampoline(0).AddressOf(kTrampolineEnd)};
}

uint64_t Trampoline::AddressOf(const char* label) const {
  return address_ + reinterpret_cast<uint64_t>(label) -
         reinterpret_cast<uint64_t>(kTrampolineBegin);
}

Registers Trampoline::Begin(Registers now, uint64_t stack, uint64_t errno_location,
                            int64_t dlerror_offset) const {
  now.raw.rax = errno_location;
  now.raw.rbp = 0;
  now.raw.r13 = -1;
  now.raw.r14 = dlerror_offset;
  return now.Calling(AddressOf(kTrampolineBegin), stack, {});
}

Registers Trampoline::Call(const Registers& now, uint64_t function,
                           std::span<const uint64_t> arguments) const {
  Registers next = now.Calling(AddressOf(kTrampolineCall), now.sp(), arguments);
  next.raw.rax = function;
  return next;
}

Registers Trampoline::CreateMemoryFile(const Registers& now, uint64_t name) const {
  const uint64_t arguments[] = {name, MFD_CLOEXEC};
  Registers next = now.Calling(AddressOf(kTrampolineCreate), now.sp(), arguments);
  next.raw.rax = SYS_memfd_create;
  return next;
}

std::optional<uint64_t> Trampoline::Report(const Registers& now) const {
  if (now.pc() != AddressOf(kTrampolineReported)) return std::nullopt;
  return now.raw.rdi;
}

}  // namespace torchtrace
