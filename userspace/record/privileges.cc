#include "record/privileges.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <linux/capability.h>
#include <unistd.h>

#include <charconv>
#include <vector>

#include "base/file.h"
#include "record/namespaces.h"
#include "target/process.h"

namespace torchtrace {
namespace {

absl::Status Denied(std::string_view cause, std::string_view remedy) {
  return Problem(absl::StatusCode::kPermissionDenied, cause, remedy);
}

int KernelSetting(std::string_view name) {
  const std::string text = ReadFile(fmt::format("/proc/sys/kernel/{}", name)).value_or("");
  int value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

// CAP_SYS_ADMIN stands for those that were split off it. One in a user namespace counts for
// nothing.
bool HoldsOnMachine(const Privileges& privileges, int capability) {
  return !privileges.in_user_namespace &&
         (privileges.Has(capability) || privileges.Has(CAP_SYS_ADMIN));
}

absl::Status ForbiddenByPolicy(const Privileges& privileges, std::string_view subject,
                               std::string_view system_call) {
  if (privileges.has_seccomp_filter) {
    return Denied(fmt::format("{} is forbidden here, most likely by the seccomp filter", subject),
                  fmt::format("Run torchtrace on the host, or allow {} in the container's seccomp "
                              "profile.",
                              system_call));
  }
  return Denied(fmt::format("{} is forbidden here, most likely by a security module", subject),
                "Look for an AppArmor or SELinux denial in the kernel's log, and lift that rule.");
}

}  // namespace

Privileges Privileges::OfSelf() {
  const std::string status = ReadFile("/proc/self/status").value_or("");
  Privileges privileges{.is_root = geteuid() == 0,
                        .in_user_namespace = !InInitialUserNamespace(),
                        .has_seccomp_filter = StatusField(status, "Seccomp") == "2",
                        .unprivileged_bpf_disabled = KernelSetting("unprivileged_bpf_disabled"),
                        .perf_event_paranoid = KernelSetting("perf_event_paranoid")};
  const std::string_view hex = StatusField(status, "CapEff");
  std::from_chars(hex.data(), hex.data() + hex.size(), privileges.capabilities, 16);
  return privileges;
}

absl::StatusOr<std::string> CheckCapabilities(const Privileges& privileges) {
  // First, since no capability mends it.
  if (privileges.in_user_namespace) {
    return Denied("this runs inside a user namespace, where not even root may use BPF",
                  "Run torchtrace with sudo on the host. It can trace into containers.");
  }
  std::vector<std::string_view> missing;
  if (!HoldsOnMachine(privileges, CAP_BPF)) missing.emplace_back("CAP_BPF");
  if (!HoldsOnMachine(privileges, CAP_PERFMON)) missing.emplace_back("CAP_PERFMON");
  if (!privileges.Has(CAP_SYS_PTRACE)) missing.emplace_back("CAP_SYS_PTRACE");
  if (missing.empty())
    return privileges.is_root ? "root" : "CAP_BPF, CAP_PERFMON and CAP_SYS_PTRACE";
  if (!privileges.is_root) {
    return Denied(fmt::format("not root: {} missing", fmt::join(missing, ", ")),
                  "Run it with sudo, or with these capabilities.");
  }
  return Denied(fmt::format("root here is restricted: {} missing", fmt::join(missing, ", ")),
                "Run torchtrace on the host, or give the container these capabilities.");
}

absl::Status WhyBpfIsForbidden(const Privileges& privileges) {
  constexpr std::string_view kSubject = "the BPF system call";
  if (HoldsOnMachine(privileges, CAP_BPF) || privileges.unprivileged_bpf_disabled == 0)
    return ForbiddenByPolicy(privileges, kSubject, "bpf");
  return Denied(fmt::format("{} takes CAP_BPF, since kernel.unprivileged_bpf_disabled is {}",
                            kSubject, privileges.unprivileged_bpf_disabled),
                "Run torchtrace with sudo on the host. Leave that setting: tracing takes the "
                "capability whatever it is.");
}

absl::Status WhyPerfIsForbidden(const Privileges& privileges) {
  // Debian and Ubuntu add levels above the kernel's own.
  constexpr int kStrictestUpstream = 2;
  if (privileges.perf_event_paranoid > kStrictestUpstream &&
      !HoldsOnMachine(privileges, CAP_SYS_ADMIN)) {
    return Denied(
        fmt::format("perf_event_open takes CAP_SYS_ADMIN, since kernel.perf_event_paranoid is {}",
                    privileges.perf_event_paranoid),
        "Run torchtrace with sudo, or set kernel.perf_event_paranoid=2, where CAP_PERFMON will "
        "do.");
  }
  if (!HoldsOnMachine(privileges, CAP_PERFMON))
    return Denied("perf_event_open takes CAP_PERFMON", "Run torchtrace with sudo on the host.");
  return ForbiddenByPolicy(privileges, "perf_event_open", "it");
}

}  // namespace torchtrace
