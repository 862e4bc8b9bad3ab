#include "record/event_owner.h"

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/file.h"
#include "base/units.h"
#include "record/kernel_clock.h"
#include "record/namespaces.h"
#include "target/process.h"

namespace torchtrace {
namespace {

// A pidfd turns readable only when the last thread has closed its files.
bool HasWhollyExited(pid_t pid) {
  const UniqueFd pidfd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  return pidfd.valid() ? IsReadableNow(pidfd.get()) : errno == ESRCH;
}

bool MayBeOwner(pid_t visible_pid, const EventOwner& owner) {
  const std::string status = ReadFile(fmt::format("/proc/{}/status", visible_pid)).value_or("");
  // Its PIDs from this namespace inwards.
  if (!StatusField(status, "NSpid").ends_with(fmt::format("\t{}", owner.pid))) return false;
  return PidNamespaceOf(visible_pid).value_or(owner.pid_namespace) == owner.pid_namespace &&
         !HasWhollyExited(visible_pid);
}

}  // namespace

EventOwner EventOwner::Self() {
  return {PidNamespaceOf(getpid()).value_or(kInitialPidNamespace), getpid(),
          static_cast<uint64_t>(KernelNow() / kMillisecond)};
}

std::optional<EventOwner> EventOwner::OfGroup(std::string_view group) {
  const std::vector<std::string> parts = absl::StrSplit(std::string(group), '_');
  EventOwner owner;
  const bool has_numbers = parts.size() == 4 && absl::SimpleAtoi(parts[1], &owner.pid_namespace) &&
                           absl::SimpleAtoi(parts[2], &owner.pid) &&
                           absl::SimpleAtoi(parts[3], &owner.stamp);
  if (!has_numbers || owner.pid <= 0 || owner.group() != group) return std::nullopt;
  return owner;
}

std::string EventOwner::group() const {
  return fmt::format("torchtrace_{}_{}_{}", pid_namespace, pid, stamp);
}

bool EventOwner::IsGone(const EventOwner& self) const {
  if (pid_namespace == self.pid_namespace)
    return pid == self.pid ? stamp != self.stamp : HasWhollyExited(pid);
  // Only the machine's own namespace shows every process.
  if (self.pid_namespace != kInitialPidNamespace) return false;
  const std::vector<pid_t> everyone = ListIds("/proc");
  return std::none_of(everyone.begin(), everyone.end(),
                      [&](pid_t visible_pid) { return MayBeOwner(visible_pid, *this); });
}

}  // namespace torchtrace
