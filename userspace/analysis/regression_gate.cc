#include "analysis/regression_gate.h"

#include <fmt/format.h>

namespace torchtrace {
namespace {

bool IsGated(const CaptureDiff& diff, TotalChange::Kind kind) {
  using Kind = TotalChange::Kind;
  const bool has_label = !diff.after.costs.scope.label.empty();
  if (kind == Kind::kStep) return !has_label;
  if (kind != Kind::kOps) return kind != Kind::kOutsideOps && kind != Kind::kCalls;
  // Work that moves into ops from Python is no regression, as long as the step is no longer.
  const TotalChange* step = diff.Total(Kind::kStep);
  if (has_label || step == nullptr) return true;
  // With no whole step in a window, the steps that the time is divided by are only a guess.
  return step->change.verdict != Verdict::kLess && !diff.before.costs.is_rough &&
         !diff.after.costs.is_rough;
}

absl::Status CannotJudge(const std::string& name, std::string_view lack, std::string_view remedy) {
  return Problem(absl::StatusCode::kFailedPrecondition,
                 fmt::format("--fail-above cannot judge: {} has no {}", name, lack), remedy);
}

}  // namespace

absl::StatusOr<GateResult> CheckForRegression(const CaptureDiff& diff, double limit) {
  const bool either_has_steps = diff.before.costs.capture.report.steps.count > 0 ||
                                diff.after.costs.capture.report.steps.count > 0;
  for (const ComparedCapture* capture : {&diff.before, &diff.after}) {
    const Report& report = capture->costs.capture.report;
    if (report.ops.empty()) return CannotJudge(capture->name, "ops", "Record while the job works.");
    if (either_has_steps && report.steps.count == 0) {
      return CannotJudge(capture->name, "steps, and the other capture has",
                         "Record both in the same way, or name what ends a step with --step-on.");
    }
  }
  if (diff.before.costs.capture.report.steps.source !=
          diff.after.costs.capture.report.steps.source &&
      diff.steps_go_by_different_rules()) {
    return CannotJudge(diff.after.name, "steps of the kind that the other capture has",
                       "Record for longer, or name what ends a step with --step-on.");
  }
  GateResult result{.limit = limit};
  for (const TotalChange& total : diff.totals) {
    if (!IsGated(diff, total.kind)) continue;
    const FigureChange& change = total.change;
    const bool is_above = change.difference() > limit * change.before.value;
    if (is_above && change.verdict == Verdict::kMore) {
      result.failed.push_back(total);
    } else if (is_above || change.verdict == Verdict::kUnknown) {
      result.unsure.push_back(total);
    }
  }
  return result;
}

}  // namespace torchtrace
