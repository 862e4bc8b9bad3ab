// Reads a whole machine's memory from /proc and the cgroup files.
#pragma once

#include <optional>
#include <string>

#include "analysis/machine_reading.h"
#include "base/status.h"
#include "target/cgroup_tree.h"
#include "target/process_survey.h"

namespace torchtrace {

class MachineReader {
 public:
  // `cgroup`, unless it is empty, limits the cgroups and processes to one and those below it.
  static absl::StatusOr<MachineReader> Open(const std::string& cgroup,
                                            const std::string& proc = "/proc");

  // `budget` is that of ProcessSurvey::Read.
  absl::StatusOr<MachineReading> Read(std::optional<Nanos> budget);

 private:
  MachineReader(const std::string& proc, const std::optional<CgroupTree>& cgroups,
                std::string scope);

  std::string proc_;
  std::optional<CgroupTree> cgroups_;
  std::string scope_;
  ProcessSurvey processes_;
};

}  // namespace torchtrace
