#include "record/tracefs.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <iterator>
#include <vector>

#include "absl/strings/numbers.h"

namespace torchtrace {
namespace {

constexpr std::string_view kRemedyForTracefs =
    "Without uprobe_multi, probes need tracefs. Run torchtrace with sudo on the host, or mount "
    "/sys/kernel/tracing writable and add CAP_DAC_OVERRIDE. --budget 0 samples with no probes.";

// Invalid if there is none, or if it is read-only, as in a container.
UniqueFd OpenMountedTracefs() {
  UniqueFd root(open("/sys/kernel/tracing", O_PATH | O_DIRECTORY | O_CLOEXEC));
  constexpr long kReadOnly = 1;
  struct statfs info {};
  const bool serves = fstatfs(root.get(), &info) == 0 && info.f_type == TRACEFS_MAGIC &&
                      (info.f_flags & kReadOnly) == 0;
  return serves ? std::move(root) : UniqueFd();
}

// It is attached to no folder, and goes with its descriptor.
absl::StatusOr<UniqueFd> MountOwnTracefs() {
  const UniqueFd context(static_cast<int>(syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC)));
  if (context.valid() &&
      syscall(SYS_fsconfig, context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) == 0) {
    UniqueFd root(static_cast<int>(syscall(SYS_fsmount, context.get(), FSMOUNT_CLOEXEC, 0)));
    if (root.valid()) return root;
  }
  return SystemError(errno, "tracefs is not mounted, and mounting it failed", kRemedyForTracefs);
}

std::vector<std::string> SubfoldersOf(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (std::error_code gone; entry->is_directory(gone)) names.push_back(entry->path().filename());
  }
  return names;
}

}  // namespace

absl::StatusOr<Tracefs> Tracefs::Open() {
  UniqueFd root = OpenMountedTracefs();
  if (!root.valid()) {
    TT_ASSIGN_OR_RETURN(root, MountOwnTracefs());
  }
  Tracefs tracefs(std::move(root));
  TT_RETURN_IF_ERROR(tracefs.OpenDefinitions().status());
  return tracefs;
}

std::string Tracefs::PathOf(std::string_view name) const {
  return fmt::format("/proc/self/fd/{}/{}", root_.get(), name);
}

absl::StatusOr<UniqueFd> Tracefs::OpenDefinitions() const {
  // Never O_TRUNC, which removes everybody's events.
  UniqueFd file(openat(root_.get(), "uprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC));
  if (file.valid()) return file;
  return SystemError(errno, "cannot write tracefs's uprobe_events", kRemedyForTracefs);
}

void Tracefs::Sweep() const {
  for (const std::string& group : SubfoldersOf(PathOf("events"))) {
    const std::optional<EventOwner> owner = EventOwner::OfGroup(group);
    if (!owner || !owner->IsGone(self_)) continue;
    for (const std::string& event : SubfoldersOf(PathOf("events/" + group)))
      RemoveFrom(group, event);
  }
}

absl::StatusOr<uint64_t> Tracefs::Define(std::string_view event,
                                         const UprobeRequest& request) const {
  const std::string name = fmt::format("{}/{}", self_.group(), event);
  // Each line after the first adds a probe to the same event.
  std::string lines;
  for (const Site& site : request.sites) {
    fmt::format_to(std::back_inserter(lines), "{}:{} /proc/self/fd/{}:{:#x}\n",
                   request.at_return ? 'r' : 'p', name, request.file_fd, site.file_offset);
  }
  TT_ASSIGN_OR_RETURN(const UniqueFd definitions, OpenDefinitions());
  TT_RETURN_IF_ERROR(Explain(WriteAll(definitions.get(), lines), "tracefs refused the uprobes"));
  TT_ASSIGN_OR_RETURN(const std::string text, ReadFile(PathOf(fmt::format("events/{}/id", name))));
  uint64_t id = 0;
  if (absl::SimpleAtoi(text, &id)) return id;
  return Problem(absl::StatusCode::kInternal, "tracefs gave no id for " + name);
}

void Tracefs::RemoveFrom(std::string_view group, std::string_view event) const {
  // Another tracer may have swept it first. What cannot be removed now is left to the next sweep.
  if (const absl::StatusOr<UniqueFd> definitions = OpenDefinitions(); definitions.ok())
    WriteAll(definitions->get(), fmt::format("-:{}/{}\n", group, event)).IgnoreError();
}

}  // namespace torchtrace
