#include "analysis/machine_usage.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "analysis/cgroup_path.h"

namespace torchtrace {
namespace {

void AddTo(ProcessSum& sum, const ProcessSum& part) {
  sum.kinds += part.kinds;
  sum.read += part.read;
  sum.unread += part.unread;
  sum.with_libtorch += part.with_libtorch;
}

std::optional<Nanos> TimeLeft(int64_t room, std::optional<double> rate) {
  constexpr double kLongestSeconds = 365 * 24 * 3600;
  if (!rate || *rate <= 0) return std::nullopt;
  const double seconds = static_cast<double>(std::max<int64_t>(room, 0)) / *rate;
  if (seconds > kLongestSeconds) return std::nullopt;
  return static_cast<Nanos>(seconds * kSecond);
}

// Returns the processes that have no parent in their own cgroup.
std::vector<size_t> LinkProcesses(std::vector<ProcessUsage>& processes) {
  std::unordered_map<int, size_t> by_pid;
  for (size_t i = 0; i < processes.size(); ++i) by_pid[processes[i].reading.pid] = i;
  std::vector<size_t> roots;
  for (size_t i = 0; i < processes.size(); ++i) {
    const ProcessReading& child = processes[i].reading;
    const auto found = by_pid.find(child.parent);
    ProcessUsage* parent = found != by_pid.end() ? &processes[found->second] : nullptr;
    // A parent that is younger has only taken over the PID.
    const bool linked = parent != nullptr && parent->reading.cgroup == child.cgroup &&
                        parent->reading.started <= child.started;
    (linked ? parent->children : roots).push_back(i);
  }
  return roots;
}

void SumProcesses(std::vector<size_t> order, MachineUsage& usage, RateTracker& rates) {
  for (size_t i = 0; i < order.size(); ++i) {
    for (const size_t child : usage.processes[order[i]].children) order.push_back(child);
  }
  for (auto index = order.rbegin(); index != order.rend(); ++index) {
    ProcessUsage& process = usage.processes[*index];
    const ProcessReading& own = process.reading;
    process.id = std::to_string(own.pid) + '@' + std::to_string(own.started);
    ProcessSum& tree = process.tree;
    tree = {.kinds = own.kinds.value_or(MemoryKinds{}),
            .read = own.kinds ? 1U : 0U,
            .unread = own.kinds ? 0U : 1U,
            .with_libtorch = own.has_libtorch ? 1U : 0U};
    if (own.kinds) process.rate = rates.Add(process.id, own.read_at, own.kinds->resident());
    for (const size_t child : process.children) AddTo(tree, usage.processes[child].tree);
    // Not the sum of its members' rates, which would miss those that come and go.
    if (tree.read > 0)
      tree.rate = rates.Add("tree " + process.id, usage.time, tree.kinds.resident());
    if (process.children.empty()) tree.rate = process.rate;
  }
}

// Siblings use up an ancestor's limit too, so each limit is set against its own cgroup's growth.
CgroupUsage WithLimits(CgroupUsage cgroup, const CgroupUsage& parent) {
  cgroup.limit = parent.limit;
  cgroup.limit_from = parent.limit_from;
  cgroup.time_left = parent.time_left;
  cgroup.time_left_from = parent.time_left_from;
  const std::optional<int64_t> own = cgroup.reading.limit;
  if (!own) return cgroup;
  if (!cgroup.limit || *own <= *cgroup.limit) {
    cgroup.limit = own;
    cgroup.limit_from = cgroup.path;
  }
  const std::optional<Nanos> left = TimeLeft(*own - cgroup.reading.held, cgroup.held_rate);
  if (left && (!cgroup.time_left || *left <= *cgroup.time_left)) {
    cgroup.time_left = left;
    cgroup.time_left_from = cgroup.path;
  }
  return cgroup;
}

// Gives every process's cgroup an entry, and every entry a parent, whether or not they were read.
void CompleteCgroups(MachineReading& reading) {
  std::vector<std::string> paths = {reading.scope};
  for (const auto& entry : reading.cgroups) paths.push_back(ParentCgroup(entry.first));
  for (const ProcessReading& process : reading.processes) paths.push_back(process.cgroup);
  for (std::string& path : paths) {
    while (reading.cgroups.try_emplace(path).second) path = ParentCgroup(path);
  }
}

void AddCgroups(const MachineReading& reading, const std::vector<size_t>& roots,
                MachineUsage& usage, RateTracker& rates) {
  std::map<std::string, size_t> by_path;
  CgroupUsage above;                                  // The nearest ancestor of the scope so far.
  for (const auto& [path, read] : reading.cgroups) {  // A parent sorts before its children.
    CgroupUsage cgroup{.path = path, .container = ContainerName(path), .reading = read};
    if (read.charged) cgroup.held_rate = rates.Add("held " + path, usage.time, read.held);
    if (!IsWithinCgroup(path, reading.scope)) {
      if (IsWithinCgroup(reading.scope, path)) above = WithLimits(std::move(cgroup), above);
      continue;
    }
    CgroupUsage& parent =
        path == reading.scope ? above : usage.cgroups[by_path.at(ParentCgroup(path))];
    parent.children.push_back(by_path[path] = usage.cgroups.size());
    usage.cgroups.push_back(WithLimits(std::move(cgroup), parent));
  }
  for (const size_t root : roots) {
    usage.cgroups[by_path.at(usage.processes[root].reading.cgroup)].processes.push_back(root);
  }
  for (auto cgroup = usage.cgroups.rbegin(); cgroup != usage.cgroups.rend(); ++cgroup) {
    ProcessSum& tree = cgroup->tree;
    for (const size_t root : cgroup->processes) AddTo(tree, usage.processes[root].tree);
    for (const size_t child : cgroup->children) AddTo(tree, usage.cgroups[child].tree);
    tree.rate = rates.Add("tree " + cgroup->path, usage.time, tree.kinds.resident());
  }
}

}  // namespace

MachineUsage MachineTracker::Add(MachineReading reading) {
  const SystemMemory& system = reading.system;
  MachineUsage usage{.time = reading.time, .system = system, .warnings = reading.warnings};
  CompleteCgroups(reading);
  for (ProcessReading& process : reading.processes) {
    usage.processes.push_back({.reading = std::move(process)});
  }
  const std::vector<size_t> roots = LinkProcesses(usage.processes);
  SumProcesses(roots, usage, rates_);
  AddCgroups(reading, roots, usage, rates_);
  usage.parts = DivideMachine(system, usage.cgroups.front().tree.kinds);
  for (MachinePart& part : usage.parts) {
    part.rate = rates_.Add(std::string(part.key), usage.time, part.bytes);
  }
  // The free lists swell and drain by hundreds of MiB, and are given up under pressure.
  usage.rate = rates_.Add("machine", usage.time, system.unavailable() - system.free_lists);
  usage.time_left = TimeLeft(system.available + system.free_lists, usage.rate);
  rates_.Sweep();
  return usage;
}

}  // namespace torchtrace
