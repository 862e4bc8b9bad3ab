// From what a user asked of a capture to the scope and the report that answer it.
#pragma once

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "analysis/report.h"
#include "analysis/scope.h"
#include "base/status.h"

namespace torchtrace {

// Gives a capture's records to a sink, from the start, each time that it is called.
using CaptureSource = absl::FunctionRef<absl::Status(RecordSink&)>;

struct Query {
  Grouping grouping;
  std::string label;
  std::optional<StepRange> steps;
  std::string step_on;
  // From the job's other captures. With none, the capture's own ranks are lined up.
  std::optional<StepShifts> step_shifts;
};

// The builder for a first pass over the records.
ReportBuilder FirstPass(const Query& query);

// The first pass's report, unless steps are selected: where they lie is known only at its end, so
// then the capture is read again. An error if the query selects nothing.
absl::StatusOr<Report> FinishReport(const ReportBuilder& first_pass, const Query& query,
                                    CaptureSource source);

// What an analysis that needs each step must know before it starts.
struct Survey {
  Scope scope;
  FoundSteps steps;  // Those in the scope, or all if it selects none.
  Coverage coverage;
  std::map<ProcessId, uint32_t> ranks;  // Empty if the job has none.
  uint32_t world_size = 0;
};

absl::StatusOr<Survey> SurveyCapture(const Query& query, CaptureSource source);

}  // namespace torchtrace
