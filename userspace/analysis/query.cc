#include "analysis/query.h"

#include <fmt/format.h>

namespace torchtrace {
namespace {

StepShifts ShiftsFor(const Query& query, const ReportBuilder& first_pass) {
  return query.step_shifts ? *query.step_shifts : first_pass.BuildRanks().StepShiftsOf(0);
}

absl::StatusOr<Scope> ScopeOf(const Query& query, const ReportBuilder& first_pass,
                              std::set<std::string>& warnings) {
  Scope scope{.label = query.label};
  const Schedule schedule = first_pass.replay().coverage().info.schedule;
  if (!query.steps && schedule.active == 0) return scope;
  absl::StatusOr<FoundSteps> steps =
      SelectSteps(first_pass.replay().step_finder().Result(), schedule,
                  query.steps.value_or(StepRange{}), ShiftsFor(query, first_pass));
  if (steps.ok()) {
    scope.steps = *std::move(steps);
  } else if (query.steps) {
    return steps.status();
  } else {  // The schedule is part of the capture, so an error would lock the user out of it.
    warnings.insert(fmt::format(
        "The schedule never reached an active step, so this is the whole recording ({}).",
        CauseOf(steps.status())));
  }
  return scope;
}

absl::Status CheckLabel(const Report& report) {
  if (report.label.empty() || !report.ops.empty() || !report.partial_ops.empty())
    return absl::OkStatus();
  return Problem(absl::StatusCode::kNotFound,
                 fmt::format("no label '{}' was entered in the {}", report.label,
                             report.selects_steps ? "selected steps" : "recording"),
                 "Spell it as `torchtrace report FILE --rows 0` does. A label that was entered "
                 "before the recording began is not seen.");
}

}  // namespace

ReportBuilder FirstPass(const Query& query) {
  return ReportBuilder(query.grouping, {.label = query.label},
                       {.step_on = query.step_on, .keep_steps = query.steps.has_value()});
}

absl::StatusOr<Report> FinishReport(const ReportBuilder& first_pass, const Query& query,
                                    CaptureSource source) {
  std::set<std::string> warnings;
  TT_ASSIGN_OR_RETURN(const Scope scope, ScopeOf(query, first_pass, warnings));
  std::optional<ReportBuilder> second_pass;
  if (scope.steps) TT_RETURN_IF_ERROR(source(second_pass.emplace(query.grouping, scope)));
  Report report = second_pass ? second_pass->Build() : first_pass.Build();
  report.coverage.warnings.merge(warnings);
  TT_RETURN_IF_ERROR(CheckLabel(report));
  return report;
}

absl::StatusOr<Survey> SurveyCapture(const Query& query, CaptureSource source) {
  ReportBuilder pass({}, {.label = query.label}, {.step_on = query.step_on, .keep_steps = true});
  TT_RETURN_IF_ERROR(source(pass));
  const Report report = pass.Build();
  TT_RETURN_IF_ERROR(CheckLabel(report));
  Survey survey{.coverage = pass.replay().coverage()};
  TT_ASSIGN_OR_RETURN(survey.scope, ScopeOf(query, pass, survey.coverage.warnings));
  survey.steps = survey.scope.steps
                     ? *survey.scope.steps
                     : ShiftSteps(pass.replay().step_finder().Result(), ShiftsFor(query, pass));
  for (const RankRow& row : report.ranks.rows) survey.ranks[row.profile.process.process] = row.rank;
  survey.world_size = report.ranks.world_size;
  return survey;
}

}  // namespace torchtrace
