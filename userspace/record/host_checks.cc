#include "record/host_checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <linux/bpf.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <filesystem>

#include "base/file.h"
#include "target/process.h"

namespace torchtrace {
namespace {

using Finding = absl::StatusOr<std::string>;

absl::Status Unusable(std::string_view cause, std::string_view remedy) {
  return Problem(absl::StatusCode::kFailedPrecondition, cause, remedy);
}

bool Exists(const char* path) { return access(path, F_OK) == 0 || errno == EACCES; }

bool InInitialUserNamespace() {
  constexpr ino_t kInitialUserNamespace = 0xEFFFFFFD;
  struct stat info {};
  return stat("/proc/self/ns/user", &info) != 0 || info.st_ino == kInitialUserNamespace;
}

std::vector<std::string_view> MissingCapabilities() {
  const std::string status = ReadFile("/proc/self/status").value_or("");
  const std::string_view hex = StatusField(status, "CapEff");
  uint64_t effective = 0;
  std::from_chars(hex.data(), hex.data() + hex.size(), effective, 16);
  const auto has = [&](int capability) { return (effective >> capability & 1) != 0; };
  std::vector<std::string_view> missing;
  if (!has(CAP_BPF) && !has(CAP_SYS_ADMIN)) missing.emplace_back("CAP_BPF");
  if (!has(CAP_PERFMON) && !has(CAP_SYS_ADMIN)) missing.emplace_back("CAP_PERFMON");
  if (!has(CAP_SYS_PTRACE)) missing.emplace_back("CAP_SYS_PTRACE");
  return missing;
}

Finding CheckPrivileges() {
  const std::vector<std::string_view> missing = MissingCapabilities();
  if (!missing.empty()) {
    const bool is_root = geteuid() == 0;
    return Problem(
        absl::StatusCode::kPermissionDenied,
        fmt::format("{}: {} missing", is_root ? "root here is restricted" : "not root",
                    fmt::join(missing, ", ")),
        is_root
            ? "Run torchtrace on the host, or give the container these capabilities."
            : "Run it with sudo, or with these capabilities. `torchtrace report` needs neither.");
  }
  if (!InInitialUserNamespace()) {
    return Unusable("this is root only inside a user namespace, which may not use BPF",
                    "Run torchtrace with sudo on the host. It can trace into containers.");
  }
  return geteuid() == 0 ? "root" : "CAP_BPF, CAP_PERFMON and CAP_SYS_PTRACE";
}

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
  if (errno == EPERM || errno == EACCES) {
    return Unusable("the BPF system call is forbidden here",
                    "Run torchtrace with sudo on the host, or lift the seccomp, AppArmor or "
                    "SELinux rule (docker run --privileged).");
  }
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
  return {
      {"/proc and /sys", CheckProcfs()}, {"privileges", CheckPrivileges()}, {"BPF", CheckBpf()},
      {"lockdown", CheckLockdown()},     {"uprobes", CheckUprobes()},       {"BTF", CheckBtf()}};
}

}  // namespace torchtrace
