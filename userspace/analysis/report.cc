#include "analysis/report.h"

#include "analysis/gpu_sync.h"

namespace torchtrace {

GpuUsage Report::GpuTotal() const {
  GpuUsage total = outside_ops.gpu;
  for (const auto* rows : {&ops, &partial_ops}) {
    for (const OpRow& row : *rows) total += row.self.gpu;
  }
  return total;
}

void ReportBuilder::OnCall(const Call& call, Callers callers) {
  gpu_.OnCall(call, callers);
  (call.whole ? whole_ : partial_).Add(call);
  estimated_ |= call.enter.weight != 1;
}

void ReportBuilder::OnOutsideOps(ThreadId /*thread*/, const Usage& usage) { outside_ops_ += usage; }

void ReportBuilder::OnProcess(const ProcessStart& start) {
  gpu_.OnProcess(start);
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
      .coverage = replay_.coverage(),
      .gpu = gpu_.Build()};
  if (scope.label.empty()) report.outside_ops.time = report.coverage.time.outside_ops;
  report.findings = FindCostlySyncs(report);
  SortByWeight(report.findings);
  return report;
}

}  // namespace torchtrace
