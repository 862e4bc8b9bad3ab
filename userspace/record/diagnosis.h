// Everything that a recording would run into, found without probing any other process.
#pragma once

#include <sys/types.h>

#include <memory>
#include <optional>
#include <vector>

#include "record/host_checks.h"
#include "record/probe_plan.h"

namespace torchtrace {

struct Diagnosis {
  std::vector<Check> checks;
  std::vector<std::shared_ptr<const ProbePlan>> libraries;  // The job's, that have ops.

  bool ok() const;
};

Diagnosis Diagnose(std::optional<pid_t> job);

// The error for a job in which no ops were found. `unreadable` is why a file was left out, if any.
absl::Status NoLibtorch(const std::vector<pid_t>& roots, const absl::Status& unreadable);

}  // namespace torchtrace
