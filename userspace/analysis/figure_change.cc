#include "analysis/figure_change.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace torchtrace {
namespace {

// Student's t for 99% on both sides. One degree of freedom counts as two: at its true 64, two
// steps could show nothing at all.
double StudentsT(double freedom) {
  constexpr std::array kFromTwo = {9.92, 5.84, 4.60, 4.03, 3.71, 3.50, 3.36, 3.25, 3.17,
                                   3.11, 3.05, 3.01, 2.98, 2.95, 2.92, 2.90, 2.88};
  constexpr double kForMany = 2.58;
  if (freedom > 1000) return kForMany;
  return kFromTwo.at(static_cast<size_t>(std::clamp(freedom - 2, 0.0, kFromTwo.size() - 1.0)));
}

// Welch's, since the two captures need not be equally long or equally steady.
double MarginOfDifference(const Estimate& a, const Estimate& b) {
  const double variance = a.variance + b.variance;
  if (variance <= 0) return 0;
  const double inverse = std::pow(a.variance / variance, 2) / a.freedom +
                         std::pow(b.variance / variance, 2) / b.freedom;
  return StudentsT(inverse > 0 ? 1 / inverse : a.freedom + b.freedom) * std::sqrt(variance);
}

// The share by which other programs may have made one time higher than another. They cost more
// than the wait, since they share the caches and the cores too, and even equal loads differ.
double SlowdownByOthers(const Estimate& higher, const Estimate& lower) {
  const double stretch = std::max((1 - lower.queued) / (1 - higher.queued), 1.0);
  const double load = std::max(higher.queued, lower.queued);
  return std::pow(stretch, 1.5) * (1 + load / (1 - load) / 4) - 1;
}

}  // namespace

Estimate MeanOfRuns(std::span<const RunSum> runs) {
  RunSum all;
  double count = 0;
  for (const RunSum& run : runs) {
    if (run.steps <= 0) continue;
    all = {all.sum + run.sum, all.steps + run.steps};
    ++count;
  }
  if (count == 0) return {};
  Estimate mean{.value = all.sum / all.steps};
  if (count == 1) return mean;
  for (const RunSum& run : runs) {
    if (run.steps > 0)
      mean.variance += std::pow((run.sum / run.steps - mean.value) * run.steps / all.steps, 2);
  }
  mean.variance *= count / (count - 1);
  mean.freedom = count - 1;
  return mean;
}

FigureChange CompareEstimates(const Estimate& before, const Estimate& after, NoiseFloor floor) {
  FigureChange change{.before = before, .after = after, .verdict = Verdict::kUnknown};
  if (!before.is_known || !after.is_known) return change;
  const bool rose = after.value > before.value;
  const Estimate& higher = rose ? after : before;
  const Estimate& lower = rose ? before : after;
  change.noise =
      MarginOfDifference(before, after) +
      (std::max(before.drift, after.drift) + SlowdownByOthers(higher, lower)) * lower.value +
      higher.excess * higher.value + floor.least +
      floor.of_subtracted * std::max(before.subtracted, after.subtracted);
  change.verdict = higher.value - lower.value <= change.noise ? Verdict::kSame
                   : rose                                     ? Verdict::kMore
                                                              : Verdict::kLess;
  return change;
}

}  // namespace torchtrace
