// A machine's memory as the rows of a tree, sorted and folded.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/machine_usage.h"
#include "output/top_order.h"

namespace torchtrace {

struct TopFolding {
  // If absent, all rows are open but processes with no PyTorch process below them.
  std::optional<bool> all_open;
  std::map<std::string, bool> open;  // By row's ID. These overrule the above.
};

// It points into the MachineUsage.
struct TopRow {
  std::string id;
  std::string name;  // Not yet printable.
  size_t depth = 0;
  bool has_children = false;
  bool open = false;
  std::optional<int64_t> bytes;  // With all below it.
  std::optional<double> rate;
  std::optional<Nanos> time_left;
  const ProcessSum* sum = nullptr;
  // At most one of these.
  const CgroupUsage* cgroup = nullptr;
  const ProcessUsage* process = nullptr;
  std::optional<PartGroup> group;
};

// Those at depth 0 add up to the used memory.
std::vector<TopRow> TopRows(const MachineUsage& usage, TopOrder order, const TopFolding& folding);

}  // namespace torchtrace
