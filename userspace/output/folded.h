// Folded stacks, which flamegraph.pl, inferno and speedscope read.
#pragma once

#include <string>
#include <string_view>

#include "analysis/call_tree.h"
#include "analysis/metric.h"
#include "output/byte_stream.h"

namespace torchtrace {

// Printable, and with no ';' that would split it in a list of frames.
std::string ToListedFrame(std::string_view name);

// Time is in microseconds, rounded so that the lines add up to the rounded total.
void WriteFolded(const CallTree& tree, Metric metric, ByteStream& out);

}  // namespace torchtrace
