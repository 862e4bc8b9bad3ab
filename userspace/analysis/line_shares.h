// Bytes by stack, added up by the line to blame.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "capture/definitions.h"

namespace torchtrace {

struct LineShare {
  std::string location;  // Empty for stacks with no Python.
  double bytes = 0;
  StackId stack = StackId::kNone;  // The one with the most of them.
};

using ShareFilter = absl::FunctionRef<bool(const StackShare&)>;

// What each line has in `shares` beyond what it had in `earlier`. Largest first.
std::vector<LineShare> LineShares(const Definitions& definitions,
                                  std::span<const StackShare> shares, ShareFilter counts,
                                  std::span<const StackShare> earlier = {});

// The most that a finding lists.
inline constexpr size_t kListedLines = 3;

double SumOf(const std::vector<LineShare>& lines);
std::string LineOrNone(const LineShare& line);

// The stack's innermost op and innermost native function outside the C library, as far as it has
// them: "in aten::conv1d, dnnl::impl::create".
std::string DescribeInnerFrames(const Definitions& definitions, StackId stack);

}  // namespace torchtrace
