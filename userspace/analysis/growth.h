// Tells steady growth from warming up, from a cache that has filled, and from noise.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/units.h"

namespace torchtrace {

struct Level {
  Nanos time = 0;
  double bytes = 0;
};

struct Growth {
  double bytes = 0;
  Nanos duration = 0;

  double per_second() const { return bytes * kSecond / static_cast<double>(duration); }
};

inline constexpr size_t kFewestLevels = 4;

// Keeps a bounded number of readings, evenly spread over all the time.
template <typename Reading>
void AppendThinning(const Reading& reading, std::vector<Reading>& readings) {
  constexpr size_t kMostKept = 256;
  if (readings.size() == kMostKept) {
    const Nanos least_gap = (reading.time - readings.front().time) / Nanos{kMostKept / 2};
    std::vector<Reading> kept;
    for (Reading& older : readings) {
      if (kept.empty() || older.time - kept.back().time > least_gap)
        kept.push_back(std::move(older));
    }
    readings = std::move(kept);
  }
  readings.push_back(reading);
}

// It is growth if each third of the levels gains at a fair share of the later rate. That may also
// hold of their last two thirds, their last half or their last few, as when a job began by loading.
std::optional<Growth> SteadyGrowth(std::span<const Level> levels);

// For a figure that swings. Nothing for a gain that is below `least`, or small beside the swings.
std::optional<Growth> GrowthBeyondSwings(std::span<const Level> readings, double least);

std::string FormatEstimate(double bytes);
std::string FormatRate(double bytes_per_second);  // "1.50 MiB/s"

}  // namespace torchtrace
