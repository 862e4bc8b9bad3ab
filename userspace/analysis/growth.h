// Tells steady growth from warming up, from a cache that has filled, and from noise.
#pragma once

#include <optional>
#include <span>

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

// It is growth if each third of the levels gains at a fair share of the later rate. That may also
// hold of their last two thirds, their last half or their last few, as when a job began by loading.
std::optional<Growth> SteadyGrowth(std::span<const Level> levels);

std::string FormatEstimate(double bytes);
std::string FormatRate(double bytes_per_second);  // "1.50 MiB/s"

}  // namespace torchtrace
