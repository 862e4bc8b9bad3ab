// The stacks of two captures, laid over each other.
#pragma once

#include <vector>

#include "analysis/capture_diff.h"

namespace torchtrace {

struct TreeDiff {
  // Has the stacks of both, at the later capture's lines. Each weighs the more of its two amounts,
  // so that what went shows as well as what came.
  CallTree tree;
  std::vector<FigureChange> changes;  // For each node, with its children.
  bool per_step = false;
};

absl::StatusOr<TreeDiff> CompareStacks(const CaptureDiff& diff, Metric metric, CaptureSource before,
                                       CaptureSource after);

}  // namespace torchtrace
