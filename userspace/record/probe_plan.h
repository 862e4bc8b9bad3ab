// Where the probes go in one file. Files are told apart by their symbols, not by their names, so
// renamed and statically linked copies of libtorch are found too.
#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/status.h"
#include "capture/interner.h"
#include "record/probe.h"

namespace torchtrace {

struct ProbePlan {
  std::string path;
  UniqueFd file;  // Kept open only if there are sites.
  std::map<Probe, std::vector<Site>> sites;
  size_t emulated_exit_sites = 0;
  std::set<std::string> op_names;
  std::vector<std::string> unprobed_ops;  // Their exits could not be found.
  // It can fork, exec or dlopen, so its process may yet come to run PyTorch.
  bool can_gain_code = false;

  size_t Count(Probe probe) const {
    const auto found = sites.find(probe);
    return found != sites.end() ? found->second.size() : 0;
  }
  bool has_ops() const { return Count(Probe::kOpEnter) > 0; }
  bool has_allocator() const { return Count(Probe::kReporterNew) + Count(Probe::kAllocCpu) > 0; }
};

// Only a main executable's unexported symbols are searched: large libraries have too many.
absl::StatusOr<ProbePlan> PlanProbes(UniqueFd file, std::string path, bool is_main_executable,
                                     Interner& names);

}  // namespace torchtrace
