// Where the probes go in one file. Files are told apart by their symbols, not by their names, so
// renamed and statically linked copies of libtorch are found too.
#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/status.h"
#include "binary/elf_file.h"
#include "capture/interner.h"
#include "record/call_table.h"
#include "record/gpu_sites.h"
#include "record/heap_sites.h"
#include "record/probe.h"
#include "target/process_layout.h"

namespace torchtrace {

// One of ATen's ops. Under a budget, those that have never run get their probes last.
struct PlannedOp {
  Site entry;
  std::vector<Site> exits;
  std::optional<uint64_t> guard;  // The address of a byte that is set once it has run.
};

struct ProbePlan {
  std::string path;
  UniqueFd file;  // Kept open only if there are sites.
  Sites loader;
  Sites lasting;  // These seldom fire, and stay in between windows.
  Sites arrays;   // numpy's. They stay in for as long as they are cheap.
  Sites sites;
  std::vector<PlannedOp> ops;
  GpuPlan gpu;
  HeapPlan heap;
  std::vector<LoadSegment> segments;
  FileLayout layout;
  size_t exit_sites = 0;  // Of the ops.
  size_t emulated_exit_sites = 0;
  std::set<std::string> op_names;
  std::vector<std::string> unprobed_ops;  // Their exits could not be found.
  std::set<std::string> missing_rows;  // Kinds of row whose functions could not be found or probed.
  // It can fork, exec or dlopen, so its process may yet come to run PyTorch.
  bool can_gain_code = false;

  size_t Count(Probe probe) const {
    const auto found = sites.find(probe);
    return found != sites.end() ? found->second.size() : 0;
  }
  bool has_sites() const {
    return !loader.empty() || !lasting.empty() || !arrays.empty() || !sites.empty() || has_ops() ||
           !heap.empty() || !gpu.empty();
  }
  bool has_ops() const { return !ops.empty(); }
  bool has_allocator() const { return Count(Probe::kReporterDelete) + Count(Probe::kFreeCpu) > 0; }
};

absl::StatusOr<ProbePlan> PlanProbes(UniqueFd file, std::string path, bool is_main_executable,
                                     Interner& names, CallTable& calls);

}  // namespace torchtrace
