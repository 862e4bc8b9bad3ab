// What is known of a running process at one moment. Times and counts are totals since it was found.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>
#include "analysis/call_tree.h"
#include "analysis/category.h"
#include "analysis/finding.h"
#include "analysis/gpu_activity.h"
#include "analysis/sample_facts.h"

namespace torchtrace {

struct ProcessLabels {
  uint32_t pid = 0;
  std::optional<uint32_t> rank;
  std::string container;
};

struct StepHistogram {
  static constexpr std::array<double, 14> kBounds = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
                                                     1,     2.5,  5,     10,   30,  60,   300};

  // Each holds the steps of up to its bound in seconds, and above the one before.
  std::array<uint64_t, kBounds.size() + 1> counts{};
  Nanos sum = 0;
};

struct GpuFigures {
  std::map<WorkClass, Nanos> work;
  std::optional<uint64_t> reserved_bytes;
  uint64_t refusals = 0;
};

struct LiveFigures {
  using Totals = std::vector<std::pair<std::string, Nanos>>;

  ProcessLabels labels;
  std::optional<StepHistogram> steps;
  ActivityTimes activity;  // Of the thread that drives it.
  Totals ops;
  Totals kernels;
  std::map<Device, CategoryBytes> tensors;
  std::optional<Nanos> census_age;
  std::optional<Breakdown> breakdown;
  Nanos breakdown_age = 0;
  std::map<Device, GpuFigures> gpus;
  std::vector<Finding> findings;
  Nanos overhead = 0;
  Nanos traced = 0;
};

// One process's part of a profile.
struct LabelledTree {
  ProcessLabels labels;
  CallTree tree;
};

// The count of a node's calls is that of its objects.
struct HeapTrees {
  ProcessLabels labels;
  Device device;
  CallTree allocated;
  CallTree in_use;
};

}  // namespace torchtrace
