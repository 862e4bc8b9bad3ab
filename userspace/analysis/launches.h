// Joins the GPU's work, which comes late and in no order, to the calls that launched it.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/call.h"
#include "analysis/recent.h"

namespace torchtrace {

// The last of `calls` is one of CUDA's. This gives the index of the call that has its work as its
// own. That is the op around it. With none, or if Python code lies between the two, it is the call
// itself, which has the line.
size_t OwnerAmong(Callers calls);

// A call under which work was launched. It lives for as long as that work is awaited.
struct Launcher {
  enum class State : uint8_t { kOpen, kWhole, kPartial, kOutOfScope };

  OpEnter enter;
  std::shared_ptr<Launcher> caller;
  Launcher* owner = nullptr;  // Set in the call of CUDA's: itself, or a caller.
  State state = State::kOpen;
  bool was_in_scope = false;  // As the call of CUDA's began.
  // What came while it was open.
  Nanos self_time = 0;
  Nanos total_time = 0;

  // Outermost first, down to the owner.
  std::vector<OpEnter> Path() const;
};

// Within the scope, for the processes that had a shim.
struct LaunchCounts {
  uint64_t launches = 0;
  uint64_t answered = 0;  // The launches for which some work came.

  uint64_t unanswered() const { return launches > answered ? launches - answered : 0; }
};

// For one process.
class Launches {
 public:
  explicit Launches(CallObserver& observer) : observer_(observer) {}

  // The last of `calls` is one of CUDA's, which has just been entered. `waiting` are another
  // thread's calls, for which this one works.
  void OnEnter(Callers waiting, Callers calls, bool in_scope);
  // Call it after the observer has had the call, if it is in the scope.
  void OnCall(const Call& call, size_t depth, bool in_scope);
  void OnThreadEnd(uint32_t tid) { open_.erase(tid); }
  // `starts_in_scope` counts only if its launch is not known.
  void OnWork(const GpuWork& work, bool starts_in_scope);

  const LaunchCounts& counts() const { return counts_; }

 private:
  using OpenLaunchers = std::vector<std::pair<uint64_t, std::shared_ptr<Launcher>>>;

  // One for each of a thread's `calls`, with `root` as the caller of the outermost.
  const OpenLaunchers& Follow(Callers calls, const std::shared_ptr<Launcher>& root);
  // Null if it is not known.
  std::shared_ptr<Launcher> Answer(uint32_t correlation);
  void Charge(Launcher& launcher, Nanos self_time, Nanos total_time);

  CallObserver& observer_;
  LaunchCounts counts_;
  // By thread and depth. Some may have ended.
  absl::flat_hash_map<uint32_t, OpenLaunchers> open_;
  // By correlation id. Graphs and some copies are answered many times.
  Recent<std::shared_ptr<Launcher>> awaited_{100'000};
  Recent<std::shared_ptr<Launcher>> answered_{10'000};
};

}  // namespace torchtrace
