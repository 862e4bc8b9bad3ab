#include "target/memory_limit.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "absl/strings/str_split.h"
#include "base/file.h"

namespace torchtrace {
namespace {

using Words = std::vector<std::string>;

bool ListsMemory(const std::string& controllers) {
  const Words names = absl::StrSplit(controllers, ',');
  return std::find(names.begin(), names.end(), "memory") != names.end();
}

// The file's one number, or with `key` the number on that key's line. 0 if there is none.
uint64_t NumberIn(const std::string& path, const std::string& key = "") {
  const std::string text = '\n' + ReadFile(path).value_or("");
  const size_t at = key.empty() ? 0 : text.find('\n' + key + ' ');
  return at != std::string::npos ? std::strtoull(text.c_str() + at + 1 + key.size(), nullptr, 10)
                                 : 0;
}

MemoryLimit LimitOf(const std::string& folder, const std::string& name, bool is_version_1) {
  constexpr uint64_t kUnlimited = uint64_t{1} << 62;
  const uint64_t limit =
      NumberIn(folder + (is_version_1 ? "/memory.limit_in_bytes" : "/memory.max"));
  if (limit == 0 || limit >= kUnlimited) return {};
  uint64_t used = NumberIn(folder + (is_version_1 ? "/memory.usage_in_bytes" : "/memory.current"));
  for (const std::string key : {"active_file", "inactive_file"})
    used -= std::min(used, NumberIn(folder + "/memory.stat", (is_version_1 ? "total_" : "") + key));
  return {name, limit, used};
}

}  // namespace

MemoryLimits MemoryLimits::Of(pid_t pid) {
  return Find(ReadFile(fmt::format("/proc/{}/cgroup", pid)).value_or(""),
              ReadFile("/proc/self/mountinfo").value_or(""));
}

MemoryLimits MemoryLimits::Find(std::string_view cgroups, std::string_view mounts) {
  MemoryLimits limits;
  std::optional<std::filesystem::path> name;
  for (const std::string& line : Words(absl::StrSplit(std::string(cgroups), '\n'))) {
    const Words fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3 || limits.is_version_1_) continue;
    limits.is_version_1_ = ListsMemory(fields[1]);
    if (limits.is_version_1_ || fields[1].empty()) name = fields[2];
  }
  for (const std::string& line : Words(absl::StrSplit(std::string(mounts), '\n'))) {
    // The fourth field is the cgroup that is mounted, the fifth where. The type and options end it.
    const Words fields = absl::StrSplit(line, ' ');
    if (!name || fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (limits.is_version_1_ ? type != "cgroup" || !ListsMemory(fields.back()) : type != "cgroup2")
      continue;
    for (std::filesystem::path level = *name;; level = level.parent_path()) {
      const std::string below = level.lexically_relative(fields[3]);
      if (below.empty() || below.starts_with("..")) break;
      const std::string folder = fields[4] + "/" + below;
      const MemoryLimit limit = LimitOf(folder, level, limits.is_version_1_);
      if (limit.bytes > 0) limits.levels_.push_back({folder, limit});
      if (below == ".") break;
    }
    if (!limits.levels_.empty()) break;
  }
  return limits;
}

MemoryLimit MemoryLimits::Tightest() const {
  const auto room = [](const Level& level) {
    return level.limit.bytes - std::min(level.limit.bytes, level.limit.used_bytes);
  };
  const auto tightest = std::min_element(levels_.begin(), levels_.end(),
                                         [&](auto& a, auto& b) { return room(a) < room(b); });
  return tightest != levels_.end() ? tightest->limit : MemoryLimit{};
}

MemoryLimit MemoryLimits::Reached() const {
  MemoryLimits reached = *this;
  std::erase_if(reached.levels_, [&](const Level& level) {
    std::error_code ignored;
    if (!std::filesystem::exists(level.folder, ignored)) return false;
    if (!is_version_1_) return NumberIn(level.folder + "/memory.events.local", "oom") == 0;
    return NumberIn(level.folder + "/memory.max_usage_in_bytes") < level.limit.bytes / 100 * 99;
  });
  return reached.Tightest();
}

}  // namespace torchtrace
