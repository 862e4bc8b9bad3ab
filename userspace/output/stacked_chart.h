// Bytes over time as stacked layers of letters, which needs no colour and survives being pasted.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/units.h"

namespace torchtrace {

struct ChartLayer {
  char letter;
  std::string name;
};

struct ChartPoint {
  Nanos time = 0;               // From the recording's start. It holds until the next point's.
  std::vector<uint64_t> bytes;  // For each layer, from the bottom.
};

// Each column shows the highest point in its time. Empty if nothing is above zero.
std::string FormatStackedChart(const std::vector<ChartLayer>& layers,
                               const std::vector<ChartPoint>& points, size_t width);

}  // namespace torchtrace
