#include "target/memory_limit.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "analysis/cgroup_path.h"
#include "base/file.h"

namespace torchtrace {

MemoryLimits MemoryLimits::Of(pid_t pid) {
  static const std::optional<CgroupTree> tree = CgroupTree::OfThisProcess();
  if (!tree) return {};
  return {*tree, ReadFile(fmt::format("/proc/{}/cgroup", pid)).value_or("")};
}

MemoryLimits::MemoryLimits(CgroupTree tree, std::string_view memberships) : tree_(std::move(tree)) {
  for (std::string path = tree_.PathIn(memberships);; path = ParentCgroup(path)) {
    if (const CgroupReading cgroup = tree_.ReadOne(path); cgroup.limit) {
      limits_.push_back({path, static_cast<uint64_t>(cgroup.limit.value_or(0)),
                         static_cast<uint64_t>(cgroup.held)});
    }
    if (path == "/") break;
  }
}

MemoryLimit MemoryLimits::Tightest() const {
  const auto room = [](const MemoryLimit& limit) {
    return limit.bytes - std::min(limit.bytes, limit.used_bytes);
  };
  const auto tightest = std::min_element(limits_.begin(), limits_.end(),
                                         [&](auto& a, auto& b) { return room(a) < room(b); });
  return tightest != limits_.end() ? *tightest : MemoryLimit{};
}

MemoryLimit MemoryLimits::Reached() const {
  MemoryLimits reached = *this;
  std::erase_if(reached.limits_, [&](const MemoryLimit& limit) {
    return tree_.HasReached(limit.cgroup, static_cast<int64_t>(limit.bytes)) == false;
  });
  return reached.Tightest();
}

}  // namespace torchtrace
