#include "target/surroundings.h"

#include <fmt/format.h>

#include "analysis/cgroup_path.h"
#include "base/file.h"
#include "target/kernel_figures.h"
#include "target/memory_limit.h"
#include "target/process.h"

namespace torchtrace {
namespace {

// The innermost.
std::string ContainerOf(pid_t pid) {
  static const std::optional<CgroupTree> tree = CgroupTree::OfThisProcess();
  if (!tree) return "";
  const std::string memberships = ReadFile(fmt::format("/proc/{}/cgroup", pid)).value_or("");
  for (std::string path = tree->PathIn(memberships); path != "/"; path = ParentCgroup(path)) {
    if (std::string name = ContainerName(path); !name.empty()) return name;
  }
  return "";
}

}  // namespace

Placement PlacementOf(pid_t pid) {
  constexpr size_t kMostAncestors = 16;
  Placement placement{.container = ContainerOf(pid)};
  while (placement.ancestors.size() < kMostAncestors && (pid = ParentOf(pid)) != 0)
    placement.ancestors.push_back(static_cast<uint32_t>(pid));
  return placement;
}

std::optional<uint64_t> ResidentBytesOf(pid_t pid) {
  const std::string status = ReadFile(fmt::format("/proc/{}/status", pid)).value_or("");
  const std::optional<int64_t> anonymous = FindFigure(status, "RssAnon");
  if (!anonymous) return std::nullopt;
  return *anonymous + Figure(status, "RssShmem");
}

uint64_t OwnResidentBytes() { return Figure(ReadFile("/proc/self/status").value_or(""), "VmRSS"); }

MemoryLimit TightestLimitOf(pid_t pid) {
  const std::string machine = ReadFile("/proc/meminfo").value_or("");
  const auto total = static_cast<uint64_t>(Figure(machine, "MemTotal"));
  const auto available = static_cast<uint64_t>(Figure(machine, "MemAvailable"));
  MemoryLimit limit = MemoryLimits::Of(pid).Tightest();
  if (limit.bytes > 0 && limit.bytes <= limit.used_bytes + available) return limit;
  return {.bytes = total, .used_bytes = total - std::min(available, total)};
}

}  // namespace torchtrace
