#include "target/safe_point.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <span>

#include "base/text.h"
#include "target/glibc_runtime.h"
#include "target/traced_thread.h"

namespace torchtrace {
namespace {

// Several times what the signal frame, dlopen and pthread_create take.
constexpr uint64_t kStackRoomBytes = 64 << 10;
constexpr uint64_t kMaxUsedStackBytes = 4 << 20;

constexpr std::string_view kPlainWaits[] = {"read",
                                            "readv",
                                            "poll",
                                            "ppoll",
                                            "select",
                                            "pselect",
                                            "sleep",
                                            "usleep",
                                            "nanosleep",
                                            "clock_nanosleep",
                                            "pause",
                                            "sigsuspend",
                                            "wait",
                                            "wait4",
                                            "waitid",
                                            "waitpid",
                                            "accept",
                                            "accept4",
                                            "syscall",
                                            "sem_wait",
                                            "sem_timedwait",
                                            "sem_clockwait",
                                            "pthread_join",
                                            "pthread_cond_wait",
                                            "pthread_cond_timedwait",
                                            "pthread_cond_clockwait",
                                            "pthread_barrier_wait"};
constexpr std::string_view kAllocatorPrefixes[] = {"malloc",
                                                   "calloc",
                                                   "realloc",
                                                   "memalign",
                                                   "posix_memalign",
                                                   "aligned_alloc",
                                                   "operator new",
                                                   "operator delete",
                                                   "je_",
                                                   "_rjem_",
                                                   "tc_",
                                                   "tcmalloc::",
                                                   "mi_",
                                                   "_mi_"};
constexpr std::string_view kCudaPrefixes[] = {
    "libcuda.", "libcudart", "libcupti", "libnvidia-", "libtorchtrace_", "memfd:libtorchtrace_"};

bool HasAnyPrefix(std::string_view text, std::span<const std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

// `function` is the one in libc that the program called.
bool IsPlainWait(std::string_view function, const SystemCall& wait) {
  // sem_wait and pthread_join jump to functions that have no symbol in a stripped libc. Its own
  // locks wait with another operation.
  if (function.empty() || function.starts_with("__new_sem_wait") ||
      function.starts_with("__pthread_clockjoin")) {
    return wait.number == SYS_futex &&
           (static_cast<int>(wait.arguments[1]) & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
  }
  function = function.substr(0, std::min(function.find('@'), function.find("_chk")));
  if (function.starts_with("__")) function.remove_prefix(2);
  return std::ranges::count(kPlainWaits, function) != 0;
}

// Takes off the frames that start a thread: clone and start_thread, or _start, __libc_start_main
// and perhaps its helper. Any more of libc's would be those of exit or of a thread's destructors.
std::span<const NativeFrame> WithoutBase(std::span<const NativeFrame> frames) {
  if (frames.size() < 3) return {};
  const bool is_main = frames[frames.size() - 2].function.starts_with("__libc_start_main");
  if (!is_main && !std::ranges::all_of(frames.last(2), IsInLibc)) return {};
  frames = frames.first(frames.size() - 2);
  const std::string& next = frames.back().function;
  if (is_main && IsInLibc(frames.back()) && (next.empty() || next == "__libc_start_call_main"))
    return frames.first(frames.size() - 1);
  return frames;
}

}  // namespace

void SafePointJudge::Refresh() {
  space_.Refresh();
  std::vector<std::pair<uint64_t, FileId>> code;
  for (const Mapping& mapping : space_.mappings()) {
    if (mapping.executable) code.emplace_back(mapping.start, mapping.file);
  }
  if (code != code_) unwinder_.Forget();
  code_ = std::move(code);
}

absl::StatusOr<ThreadMoment> SafePointJudge::Capture(const Registers& registers) const {
  ThreadMoment moment{registers};
  if (registers.IsInterrupted()) {
    SystemCall call = registers.system_call();
    if (call.number == SYS_restart_syscall) {
      const std::string code =
          space_.memory().Read(registers.pc() - kCodeBeforeCallBytes, kCodeBeforeCallBytes);
      call.number = RestartedSystemCall(code).value_or(-1);
    }
    if (!call.IsResumableWait()) return NotNow("in a system call that cannot be resumed");
    moment.wait = call;
  }
  const uint64_t sp = registers.sp();
  const std::optional<Range> stack = OwnStack(space_, registers.thread_pointer(), sp);
  if (!stack) return NotNow("on a signal's or a coroutine's stack");
  if (sp - stack->start < kStackRoomBytes) return NotNow("short of stack");
  moment.stack = space_.memory().Read(sp, std::min(stack->end - sp, kMaxUsedStackBytes));
  return moment;
}

absl::Status SafePointJudge::Judge(const ThreadMoment& moment) {
  const std::vector<uint64_t> registers = moment.registers.ForUnwinding();
  const WholeStack stack = unwinder_.UnwindWhole({registers, moment.registers.sp(), moment.stack});
  if (stack.is_in_signal_handler) return NotNow("in a signal handler");
  for (const NativeFrame& frame : stack.frames) {
    if (GlibcPartOf(frame.library) == GlibcPart::kLoader) return NotNow("in the dynamic loader");
  }
  const std::span<const NativeFrame> frames = WithoutBase(stack.frames);
  if (!stack.is_complete || frames.empty()) return NotNow("in code that cannot be unwound");

  // libc may hold a lock wherever it is not plainly waiting, and whenever it calls the program.
  const auto program = std::ranges::find_if_not(frames, IsInLibc);
  const bool is_plain = program == frames.begin() ||
                        (moment.wait && IsPlainWait(std::prev(program)->function, *moment.wait));
  if (!is_plain || program == frames.end() || std::any_of(program, frames.end(), IsInLibc))
    return NotNow("in malloc or elsewhere in the C library");
  for (const NativeFrame& frame : std::span(program, frames.end()))
    TT_RETURN_IF_ERROR(JudgeProgramFrame(frame, moment.wait.has_value()));
  return absl::OkStatus();
}

absl::Status SafePointJudge::JudgeProgramFrame(const NativeFrame& frame, bool is_waiting) {
  const std::string_view path = frame.library;
  if (HasAnyPrefix(WithoutFolders(path), kCudaPrefixes)) return NotNow("in CUDA");
  const Allocator allocator = AllocatorIn(frame.library);
  // Only names tell a program's own malloc from the rest of it, and a tail call may hide those.
  const bool may_be_own_malloc =
      allocator == Allocator::kInProgram && (!is_waiting || frame.function.empty());
  if (allocator == Allocator::kInLibrary || may_be_own_malloc || frame.function == "free" ||
      HasAnyPrefix(frame.function, kAllocatorPrefixes)) {
    return NotNow("in malloc");
  }
  return absl::OkStatus();
}

SafePointJudge::Allocator SafePointJudge::AllocatorIn(const std::string& path) {
  if (const auto known = allocators_.find(path); known != allocators_.end()) return known->second;
  const auto mapping = std::ranges::find(space_.mappings(), path, &Mapping::path);
  if (mapping == space_.mappings().end()) return Allocator::kInLibrary;  // It is too new to tell.
  const absl::StatusOr<UniqueFd> fd = OpenMappedFile(space_.pid(), *mapping);
  const absl::StatusOr<ElfFile> file = fd.ok() ? ElfFile::Open(fd->get()) : fd.status();
  if (!file.ok()) return Allocator::kInLibrary;
  bool has_malloc = false;
  file->ForEachSymbol(SymbolTable::kDynamic, [&](const Symbol& symbol) {
    has_malloc |= symbol.is_defined && symbol.name == "malloc";
  });
  if (!has_malloc) return allocators_[path] = Allocator::kNone;
  const bool is_program = IsMainExecutable(space_.pid(), *mapping);
  return allocators_[path] = is_program ? Allocator::kInProgram : Allocator::kInLibrary;
}

}  // namespace torchtrace
