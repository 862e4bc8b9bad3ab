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
  // These are shares of `value`.
  double drift = 0;       // What may differ in another run, for no cause that the capture shows.
  double queued = 0;      // What went by while other programs had the processor. Below 1.
  double excess = 0;      // What may be the tracer's doing.
  double subtracted = 0;  // What was taken off `value` for the probes, by their measured cost.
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

// What is noise in any figure of two captures.
struct NoiseFloor {
  double least = 0;
  double of_subtracted = 0;  // A share.
};

FigureChange CompareEstimates(const Estimate& before, const Estimate& after, NoiseFloor floor = {});

}  // namespace torchtrace
