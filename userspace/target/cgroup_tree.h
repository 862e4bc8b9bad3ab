// The hierarchy of cgroups that has one controller, version 1 or 2.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "analysis/machine_reading.h"
#include "base/status.h"

namespace torchtrace {

class CgroupTree {
 public:
  // `mountinfo` is the text of /proc/self/mountinfo. Nothing if no such hierarchy is mounted.
  static std::optional<CgroupTree> Find(std::string_view mountinfo,
                                        std::string_view controller = "memory");
  // As this process sees it. `proc` is where /proc is.
  static std::optional<CgroupTree> OfThisProcess(const std::string& proc = "/proc",
                                                 std::string_view controller = "memory");

  // The path of a cgroup that is given by its folder or by its path.
  absl::StatusOr<std::string> Resolve(const std::string& name) const;

  // The path that the text of a /proc/PID/cgroup gives for this hierarchy.
  std::string PathIn(std::string_view memberships) const;

  // `scope`, its ancestors and all below it, by path.
  std::map<std::string, CgroupReading> Read(const std::string& scope) const;
  CgroupReading ReadOne(const std::string& path) const;

  // Whether the cgroup has ever been at its limit. Nothing if it is gone.
  std::optional<bool> HasReached(const std::string& path, int64_t limit) const;
  // For the cpu controller: thousandths of a processor. Nothing if the cgroup sets no quota.
  std::optional<int64_t> QuotaOf(const std::string& path) const;

 private:
  // Empty if the cgroup lies outside what is mounted.
  std::string FolderOf(const std::string& path) const;

  std::string controller_;
  bool version_1_ = false;
  std::string mount_;
  std::string namespace_;  // What the kernel's paths count from, if that lies below the mount.
  std::string root_;  // The cgroup that is mounted there. In a container it may be the container's.
};

}  // namespace torchtrace
