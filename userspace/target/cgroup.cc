#include "target/cgroup.h"

#include <mntent.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <memory>
#include <set>

namespace torchtrace {
namespace {

namespace fs = std::filesystem;

bool HasProcessList(const std::string& folder) {
  return access((folder + "/cgroup.procs").c_str(), F_OK) == 0;
}

std::vector<std::string> Hierarchies() {
  std::vector<std::string> folders;
  const std::unique_ptr<FILE, int (*)(FILE*)> mounts(setmntent("/proc/self/mounts", "re"),
                                                     endmntent);
  while (const mntent* mount = mounts ? getmntent(mounts.get()) : nullptr) {
    if (std::string_view(mount->mnt_type).starts_with("cgroup"))
      folders.emplace_back(mount->mnt_dir);
  }
  return folders;
}

void AddProcesses(const fs::path& folder, std::set<pid_t>& pids) {
  std::ifstream list(folder / "cgroup.procs");
  for (pid_t pid = 0; list >> pid;) {
    if (pid > 0) pids.insert(pid);  // One in another PID namespace is listed as 0.
  }
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code gone;
    if (entry->symlink_status(gone).type() == fs::file_type::directory)
      AddProcesses(entry->path(), pids);
  }
}

}  // namespace

absl::StatusOr<Cgroup> Cgroup::Open(const std::string& path) {
  if (HasProcessList(path)) return Cgroup({path});
  std::vector<std::string> folders;
  for (std::string folder : Hierarchies()) {
    if (HasProcessList(folder.append("/").append(path))) folders.push_back(folder);
  }
  if (!folders.empty()) return Cgroup(folders);
  return Problem(
      absl::StatusCode::kNotFound, "no such cgroup: " + path,
      "Give its folder under /sys/fs/cgroup, or its name as `cat /proc/PID/cgroup` shows it.");
}

std::vector<pid_t> Cgroup::Processes() const {
  std::set<pid_t> pids;
  for (const std::string& folder : folders_) AddProcesses(folder, pids);
  return {pids.begin(), pids.end()};
}

}  // namespace torchtrace
