// Whether a stopped thread may call dlopen from where it is.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "binary/thread_context.h"
#include "target/address_space.h"
#include "target/unwinder.h"

namespace torchtrace {

// A thread as it was at a stop.
struct ThreadMoment {
  Registers registers;
  std::optional<SystemCall> wait;  // The call that it was blocked in.
  std::string stack;               // From the stack pointer to the base.
};

class SafePointJudge {
 public:
  explicit SafePointJudge(AddressSpace& space) : space_(space), unwinder_(space.pid(), codes_) {}

  // Catches up with the process's mappings.
  void Refresh();

  // These two fail with NotNow. The first is quick. The second is slow when it meets new libraries.
  absl::StatusOr<ThreadMoment> Capture(const Registers& registers) const;
  absl::Status Judge(const ThreadMoment& moment);

 private:
  enum class Allocator { kNone, kInLibrary, kInProgram };

  absl::Status JudgeProgramFrame(const NativeFrame& frame, bool is_waiting);
  Allocator AllocatorIn(const std::string& path);

  AddressSpace& space_;
  SharedCodes codes_;
  Unwinder unwinder_;
  std::vector<std::pair<uint64_t, FileId>> code_;
  std::map<std::string, Allocator> allocators_;
};

}  // namespace torchtrace
