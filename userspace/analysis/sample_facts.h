// What a sample's stack says of its thread, and the activities that its time falls under.
#pragma once

#include <array>
#include <string_view>
#include <vector>
#include "absl/container/node_hash_map.h"
#include "capture/definitions.h"

namespace torchtrace {

// For the calls that a native stack shows, but not by name.
inline constexpr std::string_view kUnnamedOp = "(boxed op)";
inline constexpr std::string_view kUnnamedNode = "(backward node)";
inline constexpr std::string_view kUnnamedEvaluation = "autograd::engine::evaluate_function";

bool IsCompilerFrame(std::string_view path, std::string_view function);
inline bool IsImportFrame(std::string_view path) { return path.starts_with("<frozen importlib"); }

struct StackFacts {
  std::vector<NameId> labels;  // These two are outermost first.
  std::vector<NameId> ops;
  bool has_python = false;
  bool is_truncated = false;
  bool awaits_batch = false;  // From a DataLoader.
  bool fetches = false;       // It makes the batch.
  bool imports = false;
  bool compiles = false;
  uint32_t compiler_line = 0;  // It rises as one compilation goes on.
};

class StackFactsCache {
 public:
  explicit StackFactsCache(const Definitions& definitions) : definitions_(definitions) {}

  const StackFacts& Of(StackId stack);

 private:
  const Definitions& definitions_;
  absl::node_hash_map<StackId, StackFacts> facts_;
};

enum class Activity : uint8_t {
  kOps,
  kPython,  // With the native code that it calls, other than ops.
  kData,
  kGil,
  kGc,
  kCompiling,
  kQueued,
  kThrottled,
  kBlocked,
  kNative,  // A thread with no Python runs outside ops, as a pool's does when it spins.
};
inline constexpr size_t kActivityCount = 10;

std::string_view KeyOf(Activity activity);    // "gil"
std::string_view TitleOf(Activity activity);  // "GIL"

struct ActivityTimes {
  std::array<Nanos, kActivityCount> times{};

  Nanos operator[](Activity activity) const { return times.at(static_cast<size_t>(activity)); }
  void Add(Activity activity, Nanos time);
  // `share` of the other's times.
  void Add(const ActivityTimes& other, double share = 1);
  Nanos total() const;
};

// What its running time counts as, and what its blocked time does.
Activity ActivityWhileRunning(const Sample& sample, const StackFacts& facts);
Activity ActivityWhileBlocked(const Sample& sample, const StackFacts& facts);
ActivityTimes SplitTime(const Sample& sample, const StackFacts& facts);

}  // namespace torchtrace
