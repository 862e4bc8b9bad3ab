// The op table and what must be said beside it.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "analysis/call.h"
#include "analysis/replay.h"
#include "analysis/row_table.h"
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

 private:
  void OnCall(const Call& call, Callers callers) override;
  void OnOutsideOps(ThreadId thread, const Usage& usage) override;
  void OnProcess(const ProcessStart& start) override;
  void OnThreadName(const ThreadName& name) override;

  Grouping grouping_;
  Replay replay_;
  RowTable whole_{grouping_};
  RowTable partial_{grouping_};
  Owners owners_;
  Usage outside_ops_;
  bool estimated_ = false;
};

}  // namespace torchtrace
