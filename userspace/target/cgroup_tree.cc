#include "target/cgroup_tree.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "analysis/cgroup_path.h"
#include "base/file.h"
#include "target/kernel_figures.h"

namespace torchtrace {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> Split(std::string_view text, char separator) {
  return absl::StrSplit(std::string(text), separator);
}

bool Lists(std::string_view controllers, std::string_view name) {
  const std::vector<std::string> names = Split(controllers, ',');
  return std::find(names.begin(), names.end(), name) != names.end();
}

// mountinfo writes a space as \040.
std::string Unescaped(const std::string& field) {
  std::string text;
  return absl::CUnescape(field, &text) ? text : field;
}

std::string Join(const std::string& parent, const std::string& below) {
  std::string path = fs::path(parent + '/' + below).lexically_normal();
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  while (path.starts_with("//")) path.erase(0, 1);
  return path;
}

std::optional<int64_t> ReadNumber(const std::string& file) {
  int64_t number = 0;
  if (!absl::SimpleAtoi(ReadFile(file).value_or(""), &number)) return std::nullopt;
  return number;
}

bool IsCgroup(const std::string& folder) {
  std::error_code error;
  return !folder.empty() && fs::exists(folder + "/cgroup.procs", error);
}

// The path, so many levels below `path`, under which the cgroup `own` has this process.
std::string FindOwnNamespace(const std::string& mount, const std::string& path, size_t levels,
                             const std::string& own) {
  if (levels == 0) {
    const std::string members = ReadFile(mount + Join(path, own) + "/cgroup.procs").value_or("");
    return std::ranges::count(Split(members, '\n'), std::to_string(getpid())) > 0 ? path : "";
  }
  std::error_code error;
  for (fs::directory_iterator entry(mount + path, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code gone;
    if (!entry->is_directory(gone)) continue;
    std::string found =
        FindOwnNamespace(mount, Join(path, entry->path().filename()), levels - 1, own);
    if (!found.empty()) return found;
  }
  return "";
}

}  // namespace

std::optional<CgroupTree> CgroupTree::Find(std::string_view mountinfo,
                                           std::string_view controller) {
  std::optional<CgroupTree> best;
  for (const std::string& line : Split(mountinfo, '\n')) {
    // ID PARENT DEVICE ROOT MOUNT OPTIONS... - TYPE SOURCE OPTIONS
    const std::vector<std::string> fields = Split(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    CgroupTree tree;
    tree.version_1_ = type == "cgroup" && Lists(fields.back(), controller);
    tree.controller_ = controller;
    if (!tree.version_1_ && type != "cgroup2") continue;
    tree.root_ = Unescaped(fields[3]);
    tree.mount_ = Unescaped(fields[4]);
    // A controller that version 1 has is missing from version 2.
    const bool shows_more =
        best && tree.version_1_ == best->version_1_ && tree.root_.size() < best->root_.size();
    if (!best || (tree.version_1_ && !best->version_1_) || shows_more) best = tree;
  }
  return best;
}

std::optional<CgroupTree> CgroupTree::OfThisProcess(const std::string& proc,
                                                    std::string_view controller) {
  // A machine with many containers has many mounts.
  constexpr size_t kLongestList = size_t{16} << 20;
  std::optional<CgroupTree> tree =
      Find(ReadFile(proc + "/self/mountinfo", kLongestList).value_or(""), controller);
  if (!tree || !tree->root_.ends_with("/..")) return tree;
  // In a container that is given the host's cgroups, paths count from its own, and "/../.." is all
  // that the kernel tells of where that is.
  const std::string own = tree->PathIn(ReadFile(proc + "/self/cgroup").value_or(""));
  tree->namespace_ = FindOwnNamespace(tree->mount_, "/", std::ranges::count(tree->root_, '/'), own);
  if (!tree->namespace_.empty()) tree->root_ = "/";
  return tree;
}

absl::StatusOr<std::string> CgroupTree::Resolve(const std::string& name) const {
  std::error_code error;
  const std::string folder = fs::canonical(name, error);
  if (IsWithinCgroup(folder, mount_) && IsCgroup(folder)) {
    return Join(root_, folder.substr(mount_.size()));
  }
  std::string path = Join("/", name);
  if (path == "/" || IsCgroup(FolderOf(path))) return path;
  return Problem(
      absl::StatusCode::kNotFound, "no such cgroup for memory: " + name,
      "Give its folder under " + mount_ + ", or its name as `cat /proc/PID/cgroup` shows it.");
}

std::string CgroupTree::PathIn(std::string_view memberships) const {
  for (const std::string& line : Split(memberships, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() < 3 || !fields[2].starts_with('/')) continue;
    if (version_1_ ? Lists(fields[1], controller_) : fields[0] == "0")
      return namespace_.empty() ? fields[2] : Join(namespace_, fields[2]);
  }
  return "/";
}

std::optional<int64_t> CgroupTree::QuotaOf(const std::string& path) const {
  const std::string folder = FolderOf(path);
  if (folder.empty()) return std::nullopt;
  const auto text_of = [&](const char* name) { return ReadFile(folder + name).value_or(""); };
  const std::vector<std::string> words =
      version_1_ ? std::vector{text_of("/cpu.cfs_quota_us"), text_of("/cpu.cfs_period_us")}
                 : Split(text_of("/cpu.max"), ' ');
  int64_t quota = 0;
  int64_t period = 0;
  if (words.size() != 2 || !absl::SimpleAtoi(words[0], &quota) ||
      !absl::SimpleAtoi(words[1], &period) || quota <= 0 || period <= 0)
    return std::nullopt;
  return 1000 * quota / period;
}

std::string CgroupTree::FolderOf(const std::string& path) const {
  if (!IsWithinCgroup(path, root_)) return "";
  return Join(mount_, path.substr(root_.size()));
}

CgroupReading CgroupTree::ReadOne(const std::string& path) const {
  // Version 1 spells "no limit" as the largest number of pages, and version 2 as "max".
  constexpr int64_t kNoLimit = int64_t{1} << 62;
  const std::string folder = FolderOf(path);
  CgroupReading cgroup;
  if (folder.empty()) return cgroup;
  cgroup.charged = ReadNumber(folder + (version_1_ ? "/memory.usage_in_bytes" : "/memory.current"));
  if (!cgroup.charged) return cgroup;
  const std::string stat = ReadFile(folder + "/memory.stat").value_or("");
  if (version_1_) {
    // Its kernel memory is left out: version 1 does not say how much of that is cache.
    cgroup.held = Figure(stat, "total_active_anon") + Figure(stat, "total_inactive_anon") +
                  Figure(stat, "total_unevictable");
    // This is the only trace of the ancestors that are not mounted.
    cgroup.limit = path == root_ ? FindFigure(stat, "hierarchical_memory_limit")
                                 : ReadNumber(folder + "/memory.limit_in_bytes");
  } else {
    const int64_t cache = Figure(stat, "active_file") + Figure(stat, "inactive_file") +
                          Figure(stat, "slab_reclaimable");
    cgroup.held = std::max<int64_t>(cgroup.charged.value_or(0) - cache, 0);
    cgroup.limit = ReadNumber(folder + "/memory.max");
  }
  if (cgroup.limit >= kNoLimit) cgroup.limit.reset();
  return cgroup;
}

std::optional<bool> CgroupTree::HasReached(const std::string& path, int64_t limit) const {
  const std::string folder = FolderOf(path);
  if (!IsCgroup(folder)) return std::nullopt;
  if (version_1_) return ReadNumber(folder + "/memory.max_usage_in_bytes") >= limit / 100 * 99;
  return Figure(ReadFile(folder + "/memory.events.local").value_or(""), "oom") > 0;
}

std::map<std::string, CgroupReading> CgroupTree::Read(const std::string& scope) const {
  std::map<std::string, CgroupReading> cgroups;
  for (std::string path = scope; path != "/";) {
    path = ParentCgroup(path);
    cgroups[path] = ReadOne(path);
  }
  std::vector<std::string> pending = {IsWithinCgroup(root_, scope) ? root_ : scope};
  // A mount from outside our cgroup namespace: its folders' names cannot be told from the paths.
  if (root_.starts_with("/..")) return cgroups;
  while (!pending.empty()) {
    const std::string path = std::move(pending.back());
    pending.pop_back();
    cgroups[path] = ReadOne(path);
    std::error_code error;
    for (fs::directory_iterator entry(FolderOf(path), error), end; !error && entry != end;
         entry.increment(error)) {
      std::error_code gone;
      if (entry->is_directory(gone)) pending.push_back(Join(path, entry->path().filename()));
    }
  }
  return cgroups;
}

}  // namespace torchtrace
