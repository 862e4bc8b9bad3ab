// One thread of another process under ptrace, while the others run on.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "base/file.h"
#include "base/status.h"
#include "binary/thread_context.h"

namespace torchtrace {

// A reason to try another thread, or this one later.
inline absl::Status NotNow(std::string_view reason) {
  return Problem(absl::StatusCode::kAborted, reason);
}
inline bool IsNotNow(const absl::Status& status) { return absl::IsAborted(status); }

// ptrace cannot let go of a thread that is not stopped, except by the tracing thread's exit. So use
// this from a thread that ends soon after it.
class TracedThread {
 public:
  TracedThread(pid_t pid, pid_t tid) : pid_(pid), tid_(tid) {}
  TracedThread(const TracedThread&) = delete;
  TracedThread& operator=(const TracedThread&) = delete;
  ~TracedThread();

  absl::Status Stop();

  // Runs it to the next entry to a system call, or exit from one. Signals are passed on.
  absl::Status RunToSystemCall(absl::Time deadline);
  bool is_entering_system_call() const { return is_entering_; }

  // The rest is for a thread that is stopped.
  const Registers& registers() const { return registers_; }
  absl::Status SetRegisters(const Registers& registers);
  absl::StatusOr<std::string> VectorState() const;
  absl::Status SetVectorState(std::string state);
  absl::StatusOr<uint64_t> SignalMask() const;
  absl::Status SetSignalMask(uint64_t mask);
  absl::Status Write(uint64_t address, std::string_view bytes);

  // Such code relies on being aborted if anything else runs on its thread.
  bool MayBeInRestartableSequence() const;
  // Each is an array of sock_filter.
  absl::StatusOr<std::vector<std::string>> SeccompPrograms() const;

  // The text of a file in its /proc folder. Empty if it is gone.
  std::string ProcFile(std::string_view name) const;

 private:
  enum class StopKind { kInterrupt, kSystemCall, kSignal, kJobControl };

  absl::StatusOr<StopKind> AwaitStop(absl::Time deadline);
  absl::Status ExplainRefusal(int error) const;
  absl::Status Request(int request, uint64_t address, const void* data) const;

  pid_t pid_;
  pid_t tid_;
  bool is_stopped_ = false;
  bool is_entering_ = false;
  long undelivered_signal_ = 0;
  Registers registers_;
  UniqueFd memory_;
};

}  // namespace torchtrace
