// Uprobes through uprobe_multi: one link for many sites, each with a cookie of its own.
#pragma once

#include <cstdint>

#include "record/uprobe_route.h"

namespace torchtrace {

// BPF_TRACE_UPROBE_MULTI, which a program must be loaded for. The headers and libbpf of Debian 12
// and Ubuntu 22.04 predate it.
inline constexpr uint32_t kUprobeMulti = 48;

class MultiRoute final : public UprobeRoute {
 public:
  // Asks the kernel whether it has uprobe_multi, in a form that sees every thread of a process.
  static bool IsUsable();

  absl::StatusOr<Link> Attach(const UprobeRequest& request) override;
};

}  // namespace torchtrace
