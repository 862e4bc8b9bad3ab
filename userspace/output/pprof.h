// A profile for pprof, by its profile.proto. Whoever makes the stream has it gzipped.
#pragma once

#include "analysis/call_tree.h"
#include "analysis/metric.h"
#include "analysis/replay.h"
#include "output/byte_stream.h"

namespace torchtrace {

// Each sample has a count of calls or of storages, and then the metric. Those of host memory
// have no count.
void WritePprof(const CallTree& tree, Metric metric, const Coverage& coverage, ByteStream& out);

}  // namespace torchtrace
