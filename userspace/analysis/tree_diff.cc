#include "analysis/tree_diff.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/line_matcher.h"

namespace torchtrace {
namespace {

absl::StatusOr<CallTree> StacksToCompare(const ComparedCapture& capture, Metric metric,
                                         CaptureSource source) {
  if (IsOfMemory(metric)) return capture.memory.TreeOf(metric);
  CallTreeBuilder builder(capture.costs.scope);
  TT_RETURN_IF_ERROR(source(builder));
  return builder.Build(metric);
}

CodeOutline OutlineOfTree(const CallTree& tree) {
  CodeOutline outline;
  for (const CallTree::Node& node : tree.nodes) {
    const CallTree::Frame& frame = tree.frames[node.frame];
    if (node.depth == 0) continue;
    // The innermost frame of a sample leads to nothing.
    if (frame.source) outline.Add(*frame.source, "");
    for (const size_t index : tree.StackOf(tree.nodes[node.parent])) {
      const std::optional<SourceLine>& caller = tree.frames[index].source;
      if (caller && !frame.source) outline.Add(*caller, frame.name);
      if (caller && frame.source) outline.Add(*caller, frame.source->function);
    }
  }
  return outline;
}

void MoveFramesToLaterLines(CallTree& before, const CallTree& after) {
  const LineMatcher lines(OutlineOfTree(before), OutlineOfTree(after));
  for (CallTree::Frame& frame : before.frames) {
    if (!frame.source) continue;
    frame.source = lines.Follow(*frame.source);
    frame.name = frame.source->Frame();
  }
}

// The stacks of both trees, with the amounts of the one that is `weighed`. Its nodes are the same
// whichever that is.
CallTree UniteTrees(const CallTree& before, const CallTree& after, const CallTree& weighed) {
  const Definitions no_definitions;
  const OpChains no_chains;
  GrowingTree growing(no_definitions, no_chains);
  for (const CallTree* tree : {&after, &before}) {
    std::vector<size_t> places;
    for (const CallTree::Node& node : tree->nodes) {
      places.push_back(node.depth > 0 ? growing.Child(places[node.parent], tree->frames[node.frame])
                                      : 0);
      if (tree == &weighed) growing[places.back()].self += node.self;
    }
  }
  CallTree united;
  std::move(growing).MoveInto(united);
  return united;
}

Measure MeasureOfMetric(Metric metric) {
  if (IsTime(metric)) return metric == Metric::kGpu ? Measure::kSelfGpuTime : Measure::kSelfTime;
  return metric == Metric::kGpuAllocated ? Measure::kSelfGpuAllocated : Measure::kSelfAllocated;
}

Estimate EstimateOfStack(const CaptureCosts& costs, Metric metric, uint64_t amount) {
  constexpr double kDriftOfSampledBytes = 0.25;
  if (IsOfMemory(metric)) {
    const bool is_estimated = IsOfHost(metric) || costs.capture.report.estimated;
    return {.value = static_cast<double>(amount), .drift = is_estimated ? kDriftOfSampledBytes : 0};
  }
  if (IsSampled(metric) || (metric == Metric::kCpu && costs.is_rough))
    return costs.Sampled(static_cast<Nanos>(amount));
  return costs.Unspread(MeasureOfMetric(metric), amount);
}

Usage UsageWeighing(uint64_t amount) {
  const auto time = static_cast<Nanos>(std::min<uint64_t>(amount, INT64_MAX));
  return {
      .time = time, .allocated_bytes = amount, .gpu = {.time = time, .allocated_bytes = amount}};
}

}  // namespace

absl::StatusOr<TreeDiff> CompareStacks(const CaptureDiff& diff, Metric metric, CaptureSource before,
                                       CaptureSource after) {
  TT_ASSIGN_OR_RETURN(CallTree earlier, StacksToCompare(diff.before, metric, before));
  TT_ASSIGN_OR_RETURN(const CallTree later, StacksToCompare(diff.after, metric, after));
  const bool lacks_earlier = AmountOf(earlier.root().total, metric) == 0;
  if (lacks_earlier || AmountOf(later.root().total, metric) == 0) {
    return Problem(absl::StatusCode::kFailedPrecondition,
                   fmt::format("no flame graph: {} has nothing for \"{}\"",
                               (lacks_earlier ? diff.before : diff.after).name, TitleOf(metric)),
                   "Choose another --metric. `torchtrace export` says what this one needs.");
  }
  MoveFramesToLaterLines(earlier, later);
  const CallTree first = UniteTrees(earlier, later, earlier);
  TreeDiff result{.tree = UniteTrees(earlier, later, later),
                  .per_step = diff.per_step && !IsOfMemory(metric)};
  result.tree.estimated = earlier.estimated || later.estimated;
  const NoiseFloor floor = diff.FloorOfPart(MeasureOfMetric(metric));
  std::vector<CallTree::Node>& nodes = result.tree.nodes;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const auto estimates = [&](Usage CallTree::Node::*part) {
      return std::pair(
          EstimateOfStack(diff.before.costs, metric, AmountOf(first.nodes[i].*part, metric)),
          EstimateOfStack(diff.after.costs, metric, AmountOf(nodes[i].*part, metric)));
    };
    const auto [total_before, total_after] = estimates(&CallTree::Node::total);
    result.changes.push_back(CompareEstimates(total_before, total_after, floor));
    const auto [self_before, self_after] = estimates(&CallTree::Node::self);
    nodes[i].self = nodes[i].total =
        UsageWeighing(Scaled(uint64_t{1}, std::max(self_before.value, self_after.value)));
  }
  for (size_t i = nodes.size() - 1; i > 0; --i) nodes[nodes[i].parent].total += nodes[i].total;
  return result;
}

}  // namespace torchtrace
