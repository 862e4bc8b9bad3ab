#include "output/top_rows.h"

#include <algorithm>
#include <limits>
#include <tuple>

namespace torchtrace {
namespace {

TopRow RowOf(const ProcessSum& sum, std::string id, std::string name) {
  TopRow row{.id = std::move(id), .name = std::move(name), .rate = sum.rate, .sum = &sum};
  if (sum.read > 0 || sum.unread == 0) row.bytes = sum.kinds.resident();
  return row;
}

TopRow RowOf(const ProcessUsage& process) {
  TopRow row = RowOf(process.tree, process.id, process.reading.command);
  row.has_children = !process.children.empty();
  row.open = process.tree.with_libtorch > (process.reading.has_libtorch ? 1U : 0U);
  row.process = &process;
  return row;
}

TopRow RowOf(const CgroupUsage& cgroup, bool is_scope) {
  std::string name = cgroup.container;
  if (name.empty()) name = is_scope ? cgroup.path : cgroup.path.substr(cgroup.path.rfind('/'));
  TopRow row = RowOf(cgroup.tree, cgroup.path, is_scope ? "processes in " + name : name);
  row.has_children = !cgroup.children.empty() || !cgroup.processes.empty();
  row.open = true;
  row.time_left = cgroup.time_left;
  row.cgroup = &cgroup;
  return row;
}

TopRow RowOf(const MachinePart& part) {
  return {.id = std::string(part.key),
          .name = std::string(part.label),
          .bytes = part.bytes,
          .rate = part.rate};
}

TopRow RowOf(const MachineUsage& usage, PartGroup group, const char* name) {
  TopRow row{.id = name, .name = name, .has_children = true, .open = true, .group = group};
  for (const MachinePart& part : usage.parts) {
    if (part.group != group) continue;
    row.bytes = row.bytes.value_or(0) + part.bytes;
    if (part.rate) row.rate = row.rate.value_or(0) + *part.rate;
  }
  return row;
}

std::vector<TopRow> ChildrenOf(const MachineUsage& usage, const TopRow& row) {
  std::vector<TopRow> rows;
  if (row.process != nullptr) {
    for (const size_t i : row.process->children) rows.push_back(RowOf(usage.processes[i]));
  } else if (row.cgroup != nullptr) {
    for (const size_t i : row.cgroup->children) rows.push_back(RowOf(usage.cgroups[i], false));
    for (const size_t i : row.cgroup->processes) rows.push_back(RowOf(usage.processes[i]));
  } else {
    for (const MachinePart& part : usage.parts) {
      if (part.group == row.group && part.bytes != 0) rows.push_back(RowOf(part));
    }
  }
  return rows;
}

// The soonest in the cgroup or below it, so that sorting leads to the one that runs out.
Nanos SoonestIn(const MachineUsage& usage, const CgroupUsage& cgroup) {
  Nanos soonest = cgroup.time_left.value_or(std::numeric_limits<Nanos>::max());
  for (const size_t i : cgroup.children) {
    soonest = std::min(soonest, SoonestIn(usage, usage.cgroups[i]));
  }
  return soonest;
}

// The highest comes first.
double Weight(const MachineUsage& usage, const TopRow& row, TopOrder order) {
  const MemoryKinds kinds = row.sum != nullptr ? row.sum->kinds : MemoryKinds{};
  switch (order) {
    case TopOrder::kGrowth:
      return row.rate.value_or(0);
    case TopOrder::kTimeLeft:
      return -static_cast<double>(row.cgroup != nullptr ? SoonestIn(usage, *row.cgroup)
                                                        : std::numeric_limits<Nanos>::max());
    case TopOrder::kAnonymous:
      return static_cast<double>(kinds.anonymous);
    case TopOrder::kShared:
      return static_cast<double>(kinds.shared);
    case TopOrder::kFiles:
      return static_cast<double>(kinds.files);
    case TopOrder::kSwap:
      return static_cast<double>(kinds.swap);
    case TopOrder::kTotal:
    case TopOrder::kName:
      break;
  }
  return 0;
}

void Sort(const MachineUsage& usage, TopOrder order, std::vector<TopRow>& rows) {
  std::ranges::stable_sort(rows, {}, [&](const TopRow& row) {
    // Without permission, a process's RSS and a cgroup's charge are all there is to go by.
    const int64_t rough = row.process != nullptr  ? row.process->reading.rss
                          : row.cgroup != nullptr ? row.cgroup->reading.held
                                                  : 0;
    return std::tuple(order == TopOrder::kName ? std::string_view(row.name) : "",
                      -Weight(usage, row, order), -row.bytes.value_or(rough), -rough);
  });
}

}  // namespace

std::vector<TopRow> TopRows(const MachineUsage& usage, TopOrder order, const TopFolding& folding) {
  // A stack, not recursion: a chain of processes may be of any length.
  std::vector<TopRow> pending = {
      RowOf(usage.parts.back()), RowOf(usage, PartGroup::kKernel, "kernel"),
      RowOf(usage, PartGroup::kOther, "other"), RowOf(usage.cgroups.front(), true)};
  std::vector<TopRow> rows;
  while (!pending.empty()) {
    TopRow& row = rows.emplace_back(std::move(pending.back()));
    pending.pop_back();
    const auto chosen = folding.open.find(row.id);
    row.open = chosen != folding.open.end() ? chosen->second : folding.all_open.value_or(row.open);
    if (!row.has_children || !row.open) continue;
    std::vector<TopRow> children = ChildrenOf(usage, row);
    Sort(usage, order, children);
    for (auto child = children.rbegin(); child != children.rend(); ++child) {
      child->depth = row.depth + 1;
      if (child->process != nullptr) child->time_left = row.time_left;
      pending.push_back(std::move(*child));
    }
  }
  return rows;
}

}  // namespace torchtrace
