// A profile for pprof, by its profile.proto. Whoever makes the stream has it gzipped.
#pragma once

#include <span>

#include "analysis/call_tree.h"
#include "analysis/live_figures.h"
#include "analysis/metric.h"
#include "analysis/replay.h"
#include "output/byte_stream.h"

namespace torchtrace {

// Each sample has a count of calls or of storages, and then the metric. Those of host memory
// have no count.
void WritePprof(const CallTree& tree, Metric metric, const Coverage& coverage, ByteStream& out);

// These two have the sample types of Go's profiles, which is how Parca and Pyroscope know them.
// `start` is since the Unix epoch, and `period` is the time that one sample stands for.
void WriteCpuProfile(std::span<const LabelledTree> trees, Nanos start, Nanos duration, Nanos period,
                     ByteStream& out);
void WriteHeapProfile(std::span<const HeapTrees> heaps, Nanos time, ByteStream& out);

}  // namespace torchtrace
