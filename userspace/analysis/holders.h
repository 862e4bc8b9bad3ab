// What was alive at each point of a memory report's timelines.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/memory_report.h"

namespace torchtrace {

// Storages that agree in all of these are listed as one.
struct Holder {
  Category category = Category::kUnknown;
  std::string name;
  std::string op;
  std::string location;
  std::string module;
  std::string shape;  // With the dtype. Only for those that were not seen being made.

  auto operator<=>(const Holder&) const = default;
};

struct Holding {
  size_t holder = 0;  // An index into Holdings::holders.
  uint64_t bytes = 0;
  uint64_t storages = 0;

  auto operator<=>(const Holding&) const = default;
};

struct Holdings {
  struct AtPoint {
    size_t list = 0;            // An index into `lists`.
    bool precedes_gap = false;  // Before the next point, changes went unseen.
  };

  std::vector<Holder> holders;
  // Each has its largest first. Steps repeat, so many points share one.
  std::vector<std::vector<Holding>> lists;
  std::vector<std::vector<AtPoint>> points;  // By device, and as in its timeline.
};

class HoldingsBuilder final : public RecordSink, private TensorObserver {
 public:
  // It must get the records and the scope that gave the report. Both must outlive it.
  HoldingsBuilder(const MemoryReport& report, const Scope& scope);

  void Consume(const Record& record) override;

  // A list is cut to its `most` largest.
  Holdings Build(size_t most) const;

 private:
  // By holder. These wrap for a death, and their running sums do not.
  using Changes = absl::flat_hash_map<size_t, Holding>;

  void OnLife(const ProcessStart& process, const TensorLife& life) override;
  size_t HolderOf(const TensorLife& life);
  // In every process if it is kNone.
  void NoteGap(ProcessId process, Nanos time);

  const MemoryReport& report_;
  TensorReplay replay_;
  std::map<MemoryKey, size_t> devices_;
  std::vector<std::vector<Changes>> changes_;        // By device and point.
  std::set<std::pair<size_t, size_t>> before_gaps_;  // The same.
  std::map<Holder, size_t> holders_;
  absl::flat_hash_map<ContextId, std::string> locations_;
};

}  // namespace torchtrace
