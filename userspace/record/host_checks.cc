#include "record/host_checks.h"

#include <fmt/format.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "base/file.h"
#include "record/privileges.h"

namespace torchtrace {
namespace {

using Finding = absl::StatusOr<std::string>;

absl::Status Unusable(std::string_view cause, std::string_view remedy) {
  return Problem(absl::StatusCode::kFailedPrecondition, cause, remedy);
}

bool Exists(const char* path) { return access(path, F_OK) == 0 || errno == EACCES; }

Finding CheckProcfs() {
  std::error_code error;
  if (std::filesystem::read_symlink("/proc/self", error) != std::to_string(getpid())) {
    return Unusable("/proc is missing, or belongs to another PID namespace",
                    "Mount this namespace's own: mount -t proc proc /proc");
  }
  if (!Exists("/sys/kernel")) {
    return Unusable("/sys is not mounted", "Mount it: mount -t sysfs sysfs /sys");
  }
  return "mounted";
}

Finding CheckBpf() {
  // An empty request, which a kernel that lets us use BPF finds invalid.
  bpf_attr request{};
  if (syscall(SYS_bpf, BPF_MAP_CREATE, &request, sizeof request) >= 0) return "available";
  if (errno == ENOSYS) {
    return Unusable("this kernel has no BPF system call",
                    "Use a kernel built with CONFIG_BPF_SYSCALL, as distributions' are. Sandboxes "
                    "such as gVisor have none.");
  }
  if (errno == EPERM || errno == EACCES) return WhyBpfIsForbidden(Privileges::OfSelf());
  return "available";
}

Finding CheckLockdown() {
  const std::string modes = ReadFile("/sys/kernel/security/lockdown").value_or("");
  if (modes.find("[confidentiality]") != std::string::npos) {
    return Unusable("the kernel is in lockdown (confidentiality), which forbids BPF tracing",
                    "Boot with lockdown=integrity, which allows it. Secure Boot may be what "
                    "turned lockdown on.");
  }
  return modes.find("[integrity]") != std::string::npos ? "integrity, which allows tracing" : "off";
}

Finding CheckUprobes() {
  if (Exists("/sys/bus/event_source/devices/uprobe")) return "available";
  return Unusable("this kernel has no uprobes",
                  "Use a kernel built with CONFIG_UPROBE_EVENTS, as distributions' are.");
}

Finding CheckBtf() {
  constexpr const char* kPath = "/sys/kernel/btf/vmlinux";
  if (Exists(kPath)) return kPath;
  return Unusable(fmt::format("this kernel has no BTF type information ({})", kPath),
                  "Use a kernel built with CONFIG_DEBUG_INFO_BTF, as distributions' are.");
}

}  // namespace

std::vector<Check> CheckHost() {
  return {{"/proc and /sys", CheckProcfs()},
          {"privileges", CheckCapabilities(Privileges::OfSelf())},
          {"BPF", CheckBpf()},
          {"lockdown", CheckLockdown()},
          {"uprobes", CheckUprobes()},
          {"BTF", CheckBtf()}};
}

absl::Status RequireFitHost() {
  for (const Check& check : CheckHost()) {
    const absl::Status& status = check.result.status();
    if (status.ok()) continue;
    return Problem(status.code(), CauseOf(status),
                   fmt::format("{} {}", RemedyOf(status), kWorksWithoutBpf));
  }
  return absl::OkStatus();
}

}  // namespace torchtrace
