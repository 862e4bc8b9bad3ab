// The op table and what must be said beside it.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "analysis/call.h"
#include "analysis/finding.h"
#include "analysis/gpu_report.h"
#include "analysis/rank_profiler.h"
#include "analysis/rank_report.h"
#include "analysis/replay.h"
#include "analysis/row_table.h"
#include "analysis/time_report.h"
#include "capture/records.h"

namespace torchtrace {

struct Report {
  Grouping grouping;
  std::string label;           // The one that the rows are limited to, if any.
  bool selects_steps = false;  // The rows are limited to the steps of `steps`.
  std::vector<OpRow> ops;
  // Calls that the recording saw only a part of. They are kept out of `ops`, so that a row's
  // figures divided by its count are true averages.
  std::vector<OpRow> partial_ops;
  Usage outside_ops;
  StepSummary steps;
  bool estimated = false;
  Coverage coverage;
  GpuReport gpu;
  TimeReport time;
  RankReport ranks;
  std::vector<Finding> findings;  // The weightiest first.

  // With their warnings, and the straggler among the findings.
  void SetRanks(RankReport compared);
  // The sum of every call's own usage, and of that outside any.
  GpuUsage GpuTotal() const;
};

// A live recording and a capture file both go through this, so they print the same.
class ReportBuilder final : public RecordSink, private CallObserver {
 public:
  explicit ReportBuilder(Grouping grouping = {}, Scope scope = {}, StepFinderOptions steps = {})
      : grouping_(grouping), replay_(*this, std::move(scope), std::move(steps)) {}

  void Consume(const Record& record) override { replay_.Consume(record); }

  const Replay& replay() const { return replay_; }

  // Rows are in order of name.
  Report Build() const;
  RankReport BuildRanks() const;

 private:
  void OnCall(const Call& call, Callers callers) override;
  void OnOutsideOps(ThreadId thread, const Usage& usage) override;
  void OnProcess(const ProcessStart& start) override;
  void OnThreadName(const ThreadName& name) override;
  void OnGpuTime(const Call& call) override { (call.whole ? whole_ : partial_).AddUsage(call); }
  void OnGpuWork(const GpuWork& work, const Launcher* launch, bool in_scope) override {
    gpu_.OnWork(work, launch, in_scope);
    ranks_.OnWork(work, launch, in_scope);
  }
  void OnGpuWait(Callers calls, Nanos end, Nanos duration) override {
    gpu_.OnWait(calls, end, duration);
  }
  void OnSample(const Sample& sample, const StackFacts& facts, bool in_window) override;
  void OnStretch(ProcessId process, Nanos end, Stretch stretch) override {
    whole_.sums().EndStretch(process, end, stretch);
  }
  void OnScaling(ProcessId process, const Scaling& scaling, const TimeSplit& time) override;
  void OnCpuAllowance(const CpuAllowance& allowance) override { times_.OnAllowance(allowance); }
  void OnSource(const SourceChange& change) override { gpu_.OnSource(change); }
  void OnProcessEnd(const ProcessEnd& end) override {
    gpu_.OnProcessEnd(end);
    ranks_.OnProcessEnd(end.process);
  }
  void OnSteps(ProcessId process, const ProcessSteps& steps) override {
    ranks_.OnSteps(process, steps);
  }

  Grouping grouping_;
  Replay replay_;
  RowTable whole_{grouping_};
  RowTable partial_{grouping_};
  GpuReportBuilder gpu_{replay_.definitions(), replay_.scope()};
  RankProfiler ranks_{replay_.definitions()};
  Owners owners_;
  ThreadTimes times_;
  std::map<ProcessId, Usage> unscaled_outside_ops_;
  Usage outside_ops_;
  bool estimated_ = false;
};

}  // namespace torchtrace
