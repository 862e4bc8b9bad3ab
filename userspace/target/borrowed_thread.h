// Has a stopped thread call functions of its own process. From the first change on, the thread
// holds its own way back, so the tracer may leave or die at any moment.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "absl/time/time.h"
#include "base/status.h"
#include "binary/thread_context.h"
#include "target/glibc_runtime.h"
#include "target/traced_thread.h"

namespace torchtrace {

class BorrowedThread {
 public:
  // `wait` is the call that the thread is blocked in. All must be over by `deadline`.
  BorrowedThread(TracedThread& thread, const GlibcRuntime& glibc, std::optional<SystemCall> wait,
                 absl::Time deadline)
      : thread_(thread), glibc_(glibc), wait_(wait), deadline_(deadline) {}
  BorrowedThread(const BorrowedThread&) = delete;
  BorrowedThread& operator=(const BorrowedThread&) = delete;
  // Sees the thread back to where it was, unless a step failed. Then it goes there alone.
  ~BorrowedThread();

  absl::Status Begin();
  bool was_waiting() const { return wait_.has_value(); }

  // The address of a copy of `text`, which ends in a null byte.
  absl::StatusOr<uint64_t> Place(std::string_view text);
  absl::StatusOr<uint64_t> Call(uint64_t function, std::initializer_list<uint64_t> arguments = {});
  // At most once. The thread closes it on its way back.
  absl::StatusOr<int> CreateMemoryFile(std::string_view name);

 private:
  absl::Status SaveWayBack();
  absl::StatusOr<uint64_t> MapTrampoline();
  absl::StatusOr<uint64_t> RunStep(const Registers& start);
  absl::Status Advance();
  absl::Status ResumeWait(const SystemCall& wait);

  TracedThread& thread_;
  const GlibcRuntime& glibc_;
  std::optional<SystemCall> wait_;
  absl::Time deadline_;

  Registers original_;
  std::string vector_state_;
  uint64_t signal_mask_ = 0;
  uint64_t frame_ = 0;
  Trampoline trampoline_{0};
  Range free_space_;
  bool is_following_ = false;
  bool kernel_remembers_timeout_ = true;
};

}  // namespace torchtrace
