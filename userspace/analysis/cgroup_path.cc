#include "analysis/cgroup_path.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"

namespace torchtrace {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool ConsistsOf(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == kNowhere;
}

// systemd names a container's cgroup RUNTIME-ID.scope. Other managers may use the ID alone.
std::string RuntimeName(std::string_view parent, std::string_view leaf) {
  constexpr size_t kIdLength = 64;
  constexpr size_t kShownLength = 12;
  constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kRuntimes = {{
      {"docker", "docker"},
      {"containerd", "containerd"},
      {"nerdctl", "containerd"},
      {"crio", "cri-o"},
      {"libpod", "podman"},
      {"default", "containerd"},  // Its default namespace.
  }};
  if (leaf.ends_with(".scope")) leaf = leaf.substr(0, leaf.rfind('.'));
  if (leaf.size() < kIdLength) return "";
  const std::string_view prefix = leaf.substr(0, leaf.size() - kIdLength);
  const std::string_view id = leaf.substr(prefix.size());
  // conmon watches a container from outside it.
  if (!ConsistsOf(id, "0123456789abcdef") || prefix.ends_with("conmon-")) return "";
  const std::string_view hint = prefix.empty() ? WithoutFolders(parent) : prefix;
  std::string name = "container";
  for (const auto& [mark, runtime] : kRuntimes) {
    if (hint.find(mark) != kNowhere) name = runtime;
  }
  return name.append(" ").append(id.substr(0, kShownLength));
}

std::string PodName(std::string_view leaf) {
  constexpr size_t kShortestUid = 32;  // A static pod's has no dashes.
  if (leaf.ends_with(".slice")) leaf = leaf.substr(0, leaf.rfind('.'));
  const size_t at = leaf.rfind("pod");
  if (at == kNowhere) return "";
  std::string uid(leaf.substr(at + 3));
  std::replace(uid.begin(), uid.end(), '_', '-');
  return uid.size() >= kShortestUid && ConsistsOf(uid, "0123456789abcdef-") ? "pod " + uid : "";
}

}  // namespace

std::string ParentCgroup(std::string_view path) {
  const size_t slash = path.rfind('/');
  return std::string(slash == 0 || slash == kNowhere ? "/" : path.substr(0, slash));
}

bool IsWithinCgroup(std::string_view path, std::string_view ancestor) {
  return ancestor == "/" || (path.starts_with(ancestor) &&
                             (path.size() == ancestor.size() || path[ancestor.size()] == '/'));
}

std::string ContainerName(std::string_view path) {
  const std::string parent = ParentCgroup(path);
  const std::string_view leaf = WithoutFolders(path);
  if (parent.find("slurm") != kNowhere && leaf.starts_with("job_") &&
      ConsistsOf(leaf.substr(4), "0123456789")) {
    return std::string("slurm job ").append(leaf.substr(4));
  }
  std::string name = RuntimeName(parent, leaf);
  return name.empty() && path.find("kubepods") != kNowhere ? PodName(leaf) : name;
}

}  // namespace torchtrace
