// The ways into the shim, its thread, and the end of the process.
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <type_traits>

#include "cupti_shim/collector.h"
#include "cupti_shim/process_lock.h"
#include "cupti_shim/waiting.h"

namespace torchtrace::shim {
namespace {

// The longest that a thread of the job waits for the shim's, which may itself be waiting for a lock
// of the loader's or the driver's that the job's thread holds.
constexpr int kPatienceMs = 2000;

// CUPTI may call back at any point of the process's exit.
static_assert(std::is_trivially_destructible_v<Collector>);
constinit Collector collector;

// Each holds a PID, so that none is true of a forked child.
constinit std::atomic<pid_t> collector_lock = 0;
constinit std::atomic<pid_t> process_with_thread = 0;
constinit std::atomic<pid_t> exiting_process = 0;
constinit std::atomic<pid_t> finished_process = 0;

// The shim's thread does the last flush, so that one that hangs cannot hang the exit.
void OnExit() {
  const pid_t self = getpid();
  if (process_with_thread != self || exiting_process.exchange(self) == self) return;
  WaitUntil(kPatienceMs, [self] {
    if (finished_process == self) return true;
    const ProcessLock lock(collector_lock, 0);
    return lock && !collector.collecting();
  });
}

// Exit handlers run in reverse order, and OnExit must precede CUDA's and CUPTI's. So it is added
// again once they have set themselves up: after subscribing, and after the first work.
void KeepExitHandlerFirst() {
  static constinit int stage_when_added = 0;
  const int stage = collector.has_subscribed() + collector.has_lent_buffer();
  if (stage > stage_when_added && atexit(OnExit) == 0) stage_when_added = stage;
}

// Needs collector_lock.
void RunRound() {
  if (exiting_process == getpid()) return;
  collector.RunRound();
  KeepExitHandlerFirst();
}

void* RunRounds(void* /*argument*/) {
  prctl(PR_SET_NAME, "torchtrace-shim");
  while (exiting_process != getpid()) {
    if (const ProcessLock lock(collector_lock, 0); lock) RunRound();
    SleepMs(kRoundMs);
  }
  if (const ProcessLock lock(collector_lock, kPatienceMs); lock) collector.FinishAtExit();
  finished_process = getpid();
  return nullptr;
}

bool StartThreadOnce() {
  if (process_with_thread.exchange(getpid()) == getpid()) return true;
  // The thread inherits this mask, and so never takes a signal that is meant for the job.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  const bool started =
      atexit(OnExit) == 0 && pthread_create(&thread, nullptr, RunRounds, nullptr) == 0;
  sigprocmask(SIG_SETMASK, &before, nullptr);
  if (started) {
    pthread_detach(thread);
  } else {
    process_with_thread = 0;
  }
  return started;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int torchtrace_shim_start() { return StartThreadOnce(); }

extern "C" [[gnu::visibility("default")]] int InitializeInjection() {
  // With the lock held the new thread cannot start CUPTI, which here would race with the driver's
  // own start. Without a thread nothing would ever stop collecting.
  const ProcessLock lock(collector_lock, kPatienceMs);
  if (!StartThreadOnce()) return 0;
  if (lock) RunRound();
  return 1;
}

}  // namespace torchtrace::shim
