#include "analysis/report.h"

namespace torchtrace {

void ReportBuilder::OnCall(const Call& call, Callers /*callers*/) {
  (call.whole ? whole_ : partial_).Add(call);
  estimated_ |= call.enter.weight != 1;
}

void ReportBuilder::OnOutsideOps(ThreadId /*thread*/, const Usage& usage) { outside_ops_ += usage; }

void ReportBuilder::OnProcess(const ProcessStart& start) {
  if (grouping_.process || grouping_.thread) owners_.pids[start.process] = start.pid;
}

void ReportBuilder::OnThreadName(const ThreadName& name) {
  if (grouping_.thread) owners_.thread_names[name.thread] = name.name;
}

Report ReportBuilder::Build() const {
  const Scope& scope = replay_.scope();
  Report report{
      .grouping = grouping_,
      .label = scope.label,
      .selects_steps = scope.steps.has_value(),
      .ops = whole_.Rows(replay_.definitions(), owners_),
      .partial_ops = partial_.Rows(replay_.definitions(), owners_),
      .outside_ops = outside_ops_,
      .steps = scope.steps ? scope.steps->summary : replay_.step_finder().Result().summary,
      .estimated = estimated_,
      .coverage = replay_.coverage()};
  if (scope.label.empty()) report.outside_ops.time = report.coverage.time.outside_ops;
  return report;
}

}  // namespace torchtrace
