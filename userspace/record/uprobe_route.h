// A way to put uprobes in one process. Which one works depends on the kernel.
#pragma once

#include <sys/types.h>

#include <span>

#include "base/status.h"
#include "capture/records.h"
#include "record/link.h"
#include "record/probe.h"

namespace torchtrace {

struct UprobeRequest {
  int program_fd = -1;
  int file_fd = -1;
  std::span<const Site> sites;
  bool at_return = false;
  pid_t pid = 0;
  ProcessId process = ProcessId::kNone;
};

class UprobeRoute {
 public:
  virtual ~UprobeRoute() = default;

  // Every thread of the process gets the probes, those yet to start too, and no other process does.
  // Close the result before destroying the route.
  virtual absl::StatusOr<Link> Attach(const UprobeRequest& request) = 0;
};

}  // namespace torchtrace
