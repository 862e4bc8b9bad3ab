// A flame graph as one SVG file that needs nothing else. Without its script it is still a picture.
#pragma once

#include <cstddef>
#include <string_view>

#include "analysis/call_tree.h"
#include "analysis/metric.h"
#include "analysis/tree_diff.h"
#include "output/byte_stream.h"

namespace torchtrace {

// More would make a browser crawl. The narrowest are left out, and still count in their parents.
inline constexpr size_t kMaxFlameFrames = 20'000;

// `subject` says what was recorded. The tree must have some of the metric.
void WriteFlameGraph(const CallTree& tree, Metric metric, std::string_view subject,
                     ByteStream& out);

// Red for what grew and blue for what shrank.
void WriteDiffFlameGraph(const TreeDiff& diff, Metric metric, std::string_view subject,
                         ByteStream& out);

}  // namespace torchtrace
