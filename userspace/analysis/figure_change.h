// Tells a change in a figure from noise. docs/diff.md gives the method.
#pragma once

#include <cstdint>
#include <limits>
#include <span>

namespace torchtrace {

// A figure of one capture, and how far off it may be.
struct Estimate {
  double value = 0;
  double variance = 0;  // Of `value`.
  // The degrees of freedom with which the variance is known.
  double freedom = std::numeric_limits<double>::infinity();
  // As shares of `value`: what may differ in another run for no cause that the capture shows, and
  // what may be another program's doing or the tracer's.
  double drift = 0;
  double excess = 0;
  bool is_known = true;
};

// What some consecutive steps came to. Neighbouring steps resemble each other, and runs less so.
struct RunSum {
  double sum = 0;
  double steps = 0;
};

// The mean for a step. Empty runs do not count, and with fewer than two the variance is 0.
Estimate MeanOfRuns(std::span<const RunSum> runs);

enum class Verdict : uint8_t { kSame, kMore, kLess, kUnknown };

struct FigureChange {
  Estimate before;
  Estimate after;
  double noise = 0;  // A difference up to this is no change.
  Verdict verdict = Verdict::kSame;

  double difference() const { return after.value - before.value; }
  bool is_change() const { return verdict == Verdict::kMore || verdict == Verdict::kLess; }
};

// `least` is added to the noise.
FigureChange CompareEstimates(const Estimate& before, const Estimate& after, double least = 0);

}  // namespace torchtrace
