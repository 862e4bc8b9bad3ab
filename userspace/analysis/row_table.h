// Adds calls up into rows.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/call_sums.h"
#include "analysis/describe.h"
#include "base/status.h"
#include "capture/definitions.h"

namespace torchtrace {

inline constexpr size_t kWholeStack = std::numeric_limits<size_t>::max();

// What tells rows apart besides their names.
struct Grouping {
  bool shapes = false;
  size_t stack_depth = 0;
  bool module = false;
  bool thread = false;
  bool process = false;

  bool operator==(const Grouping&) const = default;
};

// "shapes", "stack", "stack:N", "module", "thread" or "process", or several with commas between.
absl::StatusOr<Grouping> ParseGrouping(std::string_view text);

struct OpRow {
  std::string name;
  uint64_t count = 0;
  uint64_t exceptions = 0;
  Usage total;
  Usage self;
  Nanos pool_time = 0;  // As in CallSums.
  bool is_sampled = false;
  std::optional<SourceLine> top_line;  // The user line that accounts for most of its time.

  // These are set as the grouping asks.
  std::optional<Shapes> shapes;     // Nothing if the inputs were not read.
  std::vector<std::string> dtypes;  // Several that share a row are joined by '|'.
  std::vector<SourceLine> stack;
  std::string module;
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string thread;

  Nanos AverageTime() const {
    return count > 0 ? static_cast<Nanos>(static_cast<uint64_t>(total.time) / count) : 0;
  }
  Nanos AverageGpuTime() const {
    return count > 0 ? static_cast<Nanos>(static_cast<uint64_t>(total.gpu.time) / count) : 0;
  }
  // An op on a GPU does its arithmetic after it has returned.
  double FlopsPerSecond() const {
    const Nanos time = total.gpu.launches > 0 ? total.gpu.time : total.time;
    return time > 0 ? static_cast<double>(total.flops) * kSecond / static_cast<double>(time) : 0;
  }
};

// What tells one row from another: its name, and what the grouping has set.
using OpRowKey = std::tuple<std::string, std::optional<Shapes>, std::vector<std::string>,
                            std::string, uint32_t, uint32_t, std::string>;
OpRowKey IdentityOf(const OpRow& row);

// Needed only to group by process or thread.
struct Owners {
  absl::flat_hash_map<ProcessId, uint32_t> pids;
  absl::flat_hash_map<ThreadId, std::string> thread_names;
};

class RowTable {
 public:
  // Finer than a row: the context is always kept, to find each row's top line.
  using Key = std::tuple<NameId, ContextId, InputsId, ThreadId>;

  explicit RowTable(Grouping grouping) : grouping_(grouping) {}

  void Add(const Call& call);
  // More usage for a call that has been added.
  void AddUsage(const Call& call);
  void AddSample(const Sample& sample, const StackFacts& facts, bool in_window);

  // In order of name, for the processes that `sums` has concluded.
  std::vector<OpRow> Rows(const Definitions& definitions, const Owners& owners) const;

  ScaledSums<Key>& sums() { return sums_; }

 private:
  Key KeyOf(NameId name, ContextId context, InputsId inputs, ThreadId thread) const;
  OpRow Identify(const Key& key, const std::vector<SourceLine>& stack,
                 const Definitions& definitions, const Owners& owners) const;

  Grouping grouping_;
  ScaledSums<Key> sums_;
};

}  // namespace torchtrace
