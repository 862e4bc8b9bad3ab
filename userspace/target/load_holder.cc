#include "target/load_holder.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>

#include "target/process.h"

namespace torchtrace {
namespace {

int EventOf(int status) { return status >> 16; }

bool IsGroupStop(int status) {
  return EventOf(status) == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP;
}

bool IsHoldSignal(pid_t tid, int status) {
  siginfo_t info{};
  return EventOf(status) == 0 && WSTOPSIG(status) == kHoldSignal &&
         ptrace(PTRACE_GETSIGINFO, tid, nullptr, &info) == 0 && info.si_code == SI_KERNEL;
}

}  // namespace

absl::Status LoadHolder::Seize() {
  constexpr long kOptions =
      PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC;
  if (ptrace(PTRACE_SEIZE, command_, nullptr, kOptions) != 0) return SystemError(errno, "ptrace");
  threads_[command_] = {.pid = command_};
  return absl::OkStatus();
}

void LoadHolder::Service(PauseHandler on_pause) {
  int status = 0;
  for (pid_t tid = 0; (tid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
    if (WIFSTOPPED(status)) {
      OnStop(tid, status, on_pause);
      continue;
    }
    threads_.erase(tid);
    if (tid == command_) command_status_ = status;
  }
}

void LoadHolder::OnStop(pid_t tid, int status, PauseHandler on_pause) {
  const auto [entry, is_new] = threads_.try_emplace(tid);
  Thread& thread = entry->second;
  if (is_new) thread = {.pid = ProcessOfThread(tid).value_or(tid), .released = released_all_};

  const bool execed = EventOf(status) == PTRACE_EVENT_EXEC;
  if (execed) {  // The other threads are gone, and the one that called exec has changed its id.
    std::erase_if(threads_,
                  [&](auto& other) { return other.second.pid == tid && other.first != tid; });
  }
  const bool at_load = IsHoldSignal(tid, status);
  // A new thread asks too: it may have been born just as its process was let go.
  if (!thread.released && (is_new || execed || at_load) && !on_pause(thread.pid)) {
    Release(thread.pid);
  }

  const long signal = EventOf(status) == 0 && !at_load ? WSTOPSIG(status) : 0;
  if (thread.released) {
    ptrace(PTRACE_DETACH, tid, nullptr, signal);
    threads_.erase(tid);
  } else {
    ptrace(IsGroupStop(status) ? PTRACE_LISTEN : PTRACE_CONT, tid, nullptr, signal);
  }
}

void LoadHolder::Release(pid_t pid) {
  for (auto& [tid, thread] : threads_) {
    if (thread.pid != pid || thread.released) continue;
    thread.released = true;
    ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
  }
}

void LoadHolder::ReleaseAll() {
  released_all_ = true;
  for (const auto& [tid, thread] : threads_) {
    if (!thread.released) Release(thread.pid);
  }
}

}  // namespace torchtrace
