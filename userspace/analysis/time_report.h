// Where the wall time went: by thread, by step, and outside ops by line.
#pragma once

#include <optional>
#include "analysis/line_times.h"
#include "analysis/step_finder.h"

namespace torchtrace {

struct ThreadRow {
  uint32_t pid = 0;
  uint32_t tid = 0;
  std::string name;
  bool is_in_pool = false;
  bool is_working = false;
  uint64_t switches = 0;
  ActivityTimes times;
};

struct StepRow {
  Step step;
  ActivityTimes times;  // Of the thread that makes the steps. They add up to the step's length.
};

struct OutsideRow {
  LineTime line;
  Activity activity = Activity::kPython;  // Or kBlocked.
};

struct TimeReport {
  std::vector<ThreadRow> threads;  // The working ones first, and then the busiest.
  // Those of the latest steps that are long enough for samples to tell anything of.
  std::vector<StepRow> steps;
  std::optional<StepRow> slowest_step;
  std::optional<ActivityTimes> mean_step;
  std::vector<OutsideRow> outside_ops;  // Of the working threads. Longest first.
  Nanos working_time = 0;               // The sum of theirs.
};

TimeReport BuildTimeReport(const ThreadTimes& times, const FoundSteps& steps,
                           const Definitions& definitions);

}  // namespace torchtrace
