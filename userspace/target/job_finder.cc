#include "target/job_finder.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/file.h"
#include "target/mappings.h"
#include "target/process.h"

namespace torchtrace {

Sighting JobFinder::Look() {
  Sighting sighting;
  std::map<pid_t, Seen> seen_now;
  for (const pid_t pid : cgroup_ ? cgroup_->Processes() : ListIds("/proc")) {
    const std::string status = ReadFile(fmt::format("/proc/{}/status", pid)).value_or("");
    Seen seen{.code_size = std::string(StatusField(status, "VmLib"))};
    if (pid == getpid() || seen.code_size.empty()) continue;  // A kernel thread, or a zombie.
    const auto before = seen_.find(pid);
    const bool unchanged = before != seen_.end() && before->second.code_size == seen.code_size;
    seen.has_libtorch = unchanged ? before->second.has_libtorch : HasLibtorch(pid);
    sighting.in_scope.insert(pid);
    if (seen.has_libtorch) sighting.with_libtorch.push_back(pid);
    seen_now[pid] = std::move(seen);
  }
  seen_ = std::move(seen_now);
  return sighting;
}

}  // namespace torchtrace
