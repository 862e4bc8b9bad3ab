// What changed between two captures.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/capture_costs.h"
#include "analysis/memory_report.h"

namespace torchtrace {

struct ComparedCapture {
  std::string name;
  CaptureCosts costs;
  MemoryReport memory;
};

enum class Presence : uint8_t { kBoth, kNew, kGone };

struct RowChange {
  OpRow row;  // The later one, if there are both.
  // As `report` gives them.
  std::optional<OpRow> before;
  std::optional<OpRow> after;
  ByMeasure<FigureChange> figures{};
  Presence presence = Presence::kBoth;  // In the steps, and only if that is beyond noise.
  bool is_changed = false;
  bool is_in_steps = false;
};

// A figure of the whole job.
struct TotalChange {
  enum class Kind : uint8_t {
    kStep,
    kOps,
    kOutsideOps,
    kGpu,
    kCalls,
    kAllocated,
    kGpuAllocated,
    kPeak
  };

  Kind kind = Kind::kStep;
  FigureChange change;
  // For a peak.
  std::string device;
  bool before_is_lower_bound = false;
  bool after_is_lower_bound = false;
};

// A function's sampled time outside ops.
struct OutsideChange {
  OutsideRow longest;  // Of its lines, in either capture.
  FigureChange change;
};

struct FindingChanges {
  std::vector<Finding> came;
  std::vector<Finding> went;
  std::vector<Finding> stayed;  // As they are now.
};

struct CaptureDiff {
  ComparedCapture before;
  ComparedCapture after;
  bool per_step = false;  // Otherwise a capture has no steps, and the figures are totals.
  std::vector<TotalChange> totals;
  std::vector<RowChange> rows;
  std::vector<OutsideChange> outside;  // The largest difference first.
  FindingChanges on_time;
  FindingChanges on_memory;
  std::vector<std::string> warnings;

  bool steps_go_by_different_rules() const;
  bool has_change() const;
  const TotalChange* Total(TotalChange::Kind kind) const;  // Null if it is not compared.
  // For the whole job's figure, and for one of a row or a stack.
  NoiseFloor FloorOfWhole(Measure measure) const;
  NoiseFloor FloorOfPart(Measure measure) const;
};

struct NamedSource {
  std::string name;
  CaptureSource source;
};

absl::StatusOr<CaptureDiff> CompareCaptures(const Query& query, const NamedSource& before,
                                            const NamedSource& after);

// Those in which the measure changed come first, then those in which another did. The largest
// difference leads each part.
void SortRowChanges(std::vector<RowChange>& rows, Measure measure);

}  // namespace torchtrace
