// What the tracer is allowed, and which privilege is missing when the kernel says no.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"

namespace torchtrace {

inline constexpr std::string_view kWorksWithoutBpf =
    "`torchtrace snapshot`, `top` and `report` work without BPF.";

struct Privileges {
  bool is_root = false;
  uint64_t capabilities = 0;  // A bit for each effective one.
  bool in_user_namespace = false;
  bool has_seccomp_filter = false;
  // The kernel's settings of these names.
  int unprivileged_bpf_disabled = 0;
  int perf_event_paranoid = 0;

  static Privileges OfSelf();

  bool Has(int capability) const { return (capabilities >> capability & 1) != 0; }
};

// What allows recording, or what is missing.
absl::StatusOr<std::string> CheckCapabilities(const Privileges& privileges);

// For a system call that has failed with EPERM or EACCES.
absl::Status WhyBpfIsForbidden(const Privileges& privileges);
absl::Status WhyPerfIsForbidden(const Privileges& privileges);

}  // namespace torchtrace
