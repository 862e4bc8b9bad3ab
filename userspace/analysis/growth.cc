#include "analysis/growth.h"

#include <algorithm>
#include <vector>

namespace torchtrace {
namespace {

std::optional<Growth> GrowthThroughout(std::span<const Level> levels) {
  constexpr size_t kParts = 3;
  constexpr double kFairShare = 0.25;
  if (levels.size() < kFewestLevels) return std::nullopt;
  const auto between = [&](size_t first_part, size_t last_part) {
    const Level& from = levels[(levels.size() - 1) * first_part / kParts];
    const Level& to = levels[(levels.size() - 1) * last_part / kParts];
    return Growth{to.bytes - from.bytes, std::max<Nanos>(to.time - from.time, 1)};
  };
  // Warming up falls in the first part, and must not hide a leak behind it.
  const Growth whole = between(0, kParts);
  const Growth later = between(1, kParts);
  if (later.bytes <= 0) return std::nullopt;
  for (size_t part = 0; part < kParts; ++part) {
    if (between(part, part + 1).per_second() < kFairShare * later.per_second()) return std::nullopt;
  }
  const double ratio = whole.per_second() / later.per_second();
  return ratio > 0.9 && ratio < 1.25 ? whole : later;
}

}  // namespace

std::optional<Growth> SteadyGrowth(std::span<const Level> levels) {
  for (const size_t first : {size_t{0}, levels.size() / 3, levels.size() / 2}) {
    if (const std::optional<Growth> growth = GrowthThroughout(levels.subspan(first))) return growth;
  }
  // So short a stretch means something only if it gains a great deal.
  constexpr double kLeastLateGain = 64 << 20;
  const std::optional<Growth> late =
      GrowthThroughout(levels.last(std::min(levels.size(), kFewestLevels)));
  return late && late->bytes >= kLeastLateGain ? late : std::nullopt;
}

std::optional<Growth> GrowthBeyondSwings(std::span<const Level> readings, double least) {
  constexpr size_t kMostLevels = 13;
  // With readings to spare, the lowest of each run of them is the steadier figure.
  const size_t count = readings.size() >= 2 * kMostLevels ? kMostLevels : readings.size();
  std::vector<Level> levels;
  for (size_t i = 0; i < readings.size(); ++i) {
    if (i * count / readings.size() == levels.size()) levels.push_back(readings[i]);
    if (readings[i].bytes < levels.back().bytes) levels.back() = readings[i];
  }
  double swing = 0;
  for (size_t i = 1; i < levels.size(); ++i)
    swing = std::max(swing, levels[i - 1].bytes - levels[i].bytes);
  const std::optional<Growth> growth = SteadyGrowth(levels);
  return growth && growth->bytes >= std::max(least, 3 * swing) ? growth : std::nullopt;
}

std::string FormatEstimate(double bytes) {
  constexpr double kMostBytes = 1e18;
  return FormatBytes(static_cast<uint64_t>(std::clamp(bytes, 0.0, kMostBytes)));
}

std::string FormatRate(double bytes_per_second) { return FormatEstimate(bytes_per_second) + "/s"; }

}  // namespace torchtrace
