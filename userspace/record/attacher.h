// Puts a file's probes in one process.
#pragma once

#include "record/probe_plan.h"
#include "record/probe_programs.h"
#include "target/process.h"

namespace torchtrace {

struct Attacher {
  const ProbePrograms& programs;
  const Process& process;
  ProcessId id;

  absl::Status Attach(const ProbePlan& file, const Sites& sites, Links& links) const;
};

}  // namespace torchtrace
