#include "analysis/rate_tracker.h"

#include <utility>

namespace torchtrace {
namespace {

// Least squares, since a training step's sawtooth would swing a line through the two ends.
double Slope(const std::vector<Level>& levels) {
  const auto seconds = [&](const Level& level) {
    return static_cast<double>(level.time - levels.front().time) / kSecond;
  };
  double middle = 0;
  for (const Level& level : levels) middle += seconds(level) / static_cast<double>(levels.size());
  double covariance = 0;
  double variance = 0;
  for (const Level& level : levels) {
    const double offset = seconds(level) - middle;
    covariance += offset * (level.bytes - levels.front().bytes);
    variance += offset * offset;
  }
  return covariance / variance;
}

}  // namespace

std::optional<double> RateTracker::Add(const std::string& key, Nanos time, int64_t bytes) {
  Series& series = series_[key];
  series.added = true;
  std::vector<Level>& levels = series.levels;
  if (levels.empty() || time > levels.back().time) {
    levels.push_back({time, static_cast<double>(bytes)});
  }
  while (levels.size() > 2 && time - levels.front().time > kWindow) levels.erase(levels.begin());
  if (levels.size() < 2) return std::nullopt;
  return Slope(levels);
}

void RateTracker::Sweep() {
  for (auto entry = series_.begin(); entry != series_.end();) {
    entry = std::exchange(entry->second.added, false) ? std::next(entry) : series_.erase(entry);
  }
}

}  // namespace torchtrace
