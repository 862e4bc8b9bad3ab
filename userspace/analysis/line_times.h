// Sampled time, added up by the line to blame.
#pragma once

#include <string>
#include <vector>
#include "analysis/thread_times.h"

namespace torchtrace {

struct LineTime {
  std::string location;  // Empty for stacks with no Python.
  std::string function;
  Nanos time = 0;
  // Those with the most of its time. Either may be empty.
  std::string label;
  std::string callee;  // What the line called: an op, a library's function or a native one.
};

// Longest first.
std::vector<LineTime> LineTimes(const Definitions& definitions, const TimeByStack& stacks);
void Merge(const TimeByStack& from, TimeByStack& to);
Nanos SumOf(const TimeByStack& stacks);

}  // namespace torchtrace
