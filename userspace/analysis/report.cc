#include "analysis/report.h"

#include "analysis/gpu_sync.h"
#include "analysis/straggler.h"
#include "analysis/time_findings.h"

namespace torchtrace {

GpuUsage Report::GpuTotal() const {
  GpuUsage total = outside_ops.gpu;
  for (const auto* rows : {&ops, &partial_ops}) {
    for (const OpRow& row : *rows) total += row.self.gpu;
  }
  return total;
}

void Report::SetRanks(RankReport compared) {
  ranks = std::move(compared);
  coverage.warnings.insert(ranks.warnings.begin(), ranks.warnings.end());
  for (Finding& finding : findings) {
    const auto has_it = [&](const RankRow& row) { return row.profile.process.pid == finding.pid; };
    // Machines reuse PIDs.
    if (std::ranges::count_if(ranks.rows, has_it) == 1)
      finding.rank = std::ranges::find_if(ranks.rows, has_it)->rank;
  }
  // A label's share of waiting says nothing of the rest of the step.
  if (std::optional<Finding> straggler = label.empty() ? FindStraggler(ranks) : std::nullopt)
    findings.push_back(*std::move(straggler));
  SortByWeight(findings);
}

void ReportBuilder::OnCall(const Call& call, Callers callers) {
  ranks_.OnCall(call);
  gpu_.OnCall(call, callers);
  if (callers.empty()) times_.OnCall(call.enter.thread);
  (call.whole ? whole_ : partial_).Add(call);
  estimated_ |= call.enter.weight != 1;
}

void ReportBuilder::OnOutsideOps(ThreadId thread, const Usage& usage) {
  unscaled_outside_ops_[thread.process] += usage;
}

void ReportBuilder::OnSample(const Sample& sample, const StackFacts& facts, bool in_window) {
  times_.OnSample(sample, facts);
  ranks_.OnSample(sample, facts, in_window);
  // Between windows no label is seen, so the samples of one would be only a part.
  whole_.AddSample(sample, facts, in_window || !replay_.scope().label.empty());
}

void ReportBuilder::OnScaling(ProcessId process, const Scaling& scaling, const TimeSplit& time) {
  const Nanos in_rows = whole_.sums().Conclude(process, scaling, replay_.definitions());
  const bool is_exact = scaling.method == Scaling::Method::kExact;
  // Each window cuts some calls, which the estimates stand for.
  if (!is_exact) partial_.sums().Forget(process);
  partial_.sums().Conclude(process, {}, replay_.definitions());
  Usage outside = ScaledUsage(unscaled_outside_ops_[process], scaling.all_calls, 1);
  unscaled_outside_ops_.erase(process);
  outside.time = is_exact ? time.outside_ops : std::max<Nanos>(time.whole() - in_rows, 0);
  if (replay_.scope().label.empty()) outside_ops_ += outside;
}

void ReportBuilder::OnProcess(const ProcessStart& start) {
  gpu_.OnProcess(start);
  times_.OnProcess(start);
  ranks_.OnProcess(start);
  if (grouping_.process || grouping_.thread) owners_.pids[start.process] = start.pid;
}

void ReportBuilder::OnThreadName(const ThreadName& name) {
  times_.OnName(name);
  ranks_.OnThreadName(name);
  if (grouping_.thread) owners_.thread_names[name.thread] = name.name;
}

RankReport ReportBuilder::BuildRanks() const {
  return BuildRankReport(ranks_.Build(replay_.coverage().info));
}

Report ReportBuilder::Build() const {
  RankReport ranks = BuildRanks();
  const Scope& scope = replay_.scope();
  const FoundSteps steps = scope.steps
                               ? *scope.steps
                               : ShiftSteps(replay_.step_finder().Result(), ranks.StepShiftsOf(0));
  Report report{.grouping = grouping_,
                .label = scope.label,
                .selects_steps = scope.steps.has_value(),
                .ops = whole_.Rows(replay_.definitions(), owners_),
                .partial_ops = partial_.Rows(replay_.definitions(), owners_),
                .outside_ops = outside_ops_,
                .steps = steps.summary,
                .estimated = estimated_,
                .coverage = replay_.coverage(),
                .gpu = gpu_.Build(),
                .time = BuildTimeReport(times_, steps, replay_.definitions())};
  report.estimated |= report.coverage.is_estimated;
  report.findings = FindCostlySyncs(report);
  if (scope.label.empty()) {
    for (Finding& finding : FindLostTime(times_, replay_.definitions()))
      report.findings.push_back(std::move(finding));
  }
  report.SetRanks(std::move(ranks));
  return report;
}

}  // namespace torchtrace
