// All that is kept of a rank to compare it with others. Its size does not grow with the capture's.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/sample_facts.h"
#include "analysis/sliced_times.h"
#include "analysis/step.h"
#include "capture/records.h"

namespace torchtrace {

// Something on which a rank spends time.
struct RankSite {
  enum class Kind : uint8_t { kOwn, kCollective, kGpuWait, kKernel, kCollectiveKernel };

  Kind kind = Kind::kOwn;
  Activity activity = Activity::kOps;  // For kOwn.
  std::string location;                // Empty if it is not known.
  std::string callee;                  // An op, a function or a kernel.
  bool is_in_backward = false;

  bool is_wait() const { return kind != Kind::kOwn && kind != Kind::kKernel; }
  auto operator<=>(const RankSite&) const = default;
};

struct RankStep {
  Step step;
  std::optional<Nanos> collective_end;  // Of its last one, if any was seen.
};

// Times are by the clock of its own capture.
struct RankProfile {
  size_t capture = 0;  // Among those that are read together.
  std::string file;
  std::string host;
  Nanos epoch = 0;  // Unix time, less the capture's.
  ProcessStart process;
  bool has_collectives = false;
  bool runs_ops = false;
  TimeSpan span;  // Without its start-up.

  StepSummary step_summary;
  // The latest of each, in order.
  std::vector<RankStep> steps;
  std::vector<Nanos> collective_ends;
  std::vector<Nanos> collective_kernel_ends;

  std::shared_ptr<const std::vector<RankSite>> sites;  // The keys of the next two.
  SlicedTimes thread_times;                            // Of the thread that drives the job.
  SlicedTimes gpu_times;
};

}  // namespace torchtrace
