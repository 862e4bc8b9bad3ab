// What one step of a capture costs, with the errors that a comparison needs.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/figure_change.h"
#include "analysis/query.h"
#include "analysis/sort_key.h"

namespace torchtrace {

template <typename T>
class ByMeasure {
 public:
  T& operator[](Measure measure) { return values_.at(static_cast<size_t>(measure)); }
  const T& operator[](Measure measure) const { return values_.at(static_cast<size_t>(measure)); }

  static constexpr auto Measures() {
    std::array<Measure, kCount> all{};
    for (size_t i = 0; i < kCount; ++i) all.at(i) = static_cast<Measure>(i);
    return all;
  }

 private:
  static constexpr size_t kCount = static_cast<size_t>(Measure::kGpuWait) + 1;
  std::array<T, kCount> values_{};
};

bool IsHostTime(Measure measure);
bool IsGpuTime(Measure measure);
inline bool IsOfOneCall(Measure measure) {
  return measure == Measure::kAverageTime || measure == Measure::kAverageGpuTime;
}

// What tells a row from the others of its capture.
std::string RowIdentity(const OpRow& row);

// The probes' time that was subtracted from some calls.
struct ProbeTimes {
  double calls = 0;
  double self = 0;
  double total = 0;
};

struct SurveyedCapture {
  Report report;  // As `report` gives it.
  Survey survey;
  Scaling::Method lead_method = Scaling::Method::kExact;
  std::map<std::string, ProbeTimes> probe_times;  // By name.
  uint32_t processors = 0;                        // The most that any of its processes may use.
};

absl::StatusOr<SurveyedCapture> SurveyForComparison(const Query& query, CaptureSource source);

struct RowCost {
  OpRow row;                      // The report's, if `is_reported`.
  bool is_reported = false;       // Estimates for some steps can have a row that the whole's lack.
  ByMeasure<Estimate> figures{};  // All 0 for a row of the job's set-up.
};

struct CaptureCosts {
  SurveyedCapture capture;
  Scope scope;               // What the figures are of,
  double steps = 1;          // and what they were divided by.
  double steps_of_time = 1;  // The steps that would fill the scope, for what goes by the clock.
  // Scaled up by samples, with no whole step to go by.
  bool is_rough = false;
  double queued_share = 0;  // Of the job's time, behind other programs.
  double probe_time = 0;    // What probes added to a step.
  double share_of_ops = 1;  // Of the report's time in ops, that in the scope.
  std::optional<Estimate> step_time;
  ByMeasure<Estimate> all_rows{};  // For the measures that are an op's own, and calls.
  Estimate outside_time;
  Usage outside_ops;              // Not divided.
  std::vector<Finding> findings;  // On time.
  std::vector<RowCost> rows;
  std::vector<OutsideRow> outside_lines;  // Not divided.

  // For a time that only samples show, summed over the scope.
  Estimate Sampled(Nanos time) const;
  // For what has no spread of its own, summed over the scope: it varies as the rows' sum does.
  Estimate Unspread(Measure measure, uint64_t amount) const;
};

// Unless `per_step`, the figures are of the whole capture.
absl::StatusOr<CaptureCosts> MeasureCosts(SurveyedCapture capture, bool per_step,
                                          CaptureSource source);

}  // namespace torchtrace
