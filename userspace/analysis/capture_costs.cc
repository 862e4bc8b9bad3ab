#include "analysis/capture_costs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <utility>

namespace torchtrace {
namespace {

constexpr size_t kMostRuns = 10;
constexpr double kTimePerSample = kSecond / 151.0;

// How far two runs of one job differ beyond what their steps' spread foretells.
constexpr double kDriftOfStep = 0.10;
constexpr double kDriftOfRow = 0.25;
constexpr double kDriftOfEstimatedTime = 0.15;  // On top of those.
constexpr double kDriftWithNoSpread = 0.15;     // So is this.
constexpr double kDriftOfEstimatedCount = 0.02;
constexpr double kDriftOfRoughStep = 0.5;

class BothSinks final : public RecordSink {
 public:
  BothSinks(RecordSink& first, RecordSink& second) : first_(first), second_(second) {}

  void Consume(const Record& record) override {
    first_.Consume(record);
    second_.Consume(record);
  }

 private:
  RecordSink& first_;
  RecordSink& second_;
};

struct ScalingNotes : CallObserver {
  void OnCall(const Call& call, Callers /*callers*/) override {
    if (!call.whole) return;
    ProbeTimes& times = probe_times[call.enter.name];
    times = {times.calls + 1, times.self + static_cast<double>(call.probe_time),
             times.total +
                 std::max(static_cast<double>(call.duration) - static_cast<double>(call.total.time),
                          0.0)};
  }
  void OnScaling(ProcessId process, const Scaling& scaling, const TimeSplit& /*time*/) override {
    if (scaling.method != Scaling::Method::kExact) methods[process] = scaling.method;
  }
  void OnCpuAllowance(const CpuAllowance& allowance) override {
    processors = std::max(processors, allowance.processors);
  }

  std::map<ProcessId, Scaling::Method> methods;
  absl::flat_hash_map<NameId, ProbeTimes> probe_times;
  uint32_t processors = 0;
};

// The rows once more, for each of a few runs of steps. In windows only whole steps count, and only
// the lead's, since processes take turns.
class RunTables final : public RecordSink, private CallObserver {
 public:
  struct Run {
    std::map<std::string, OpRow> rows;
    OpRow sum;
    double steps = 0;
  };

  RunTables(Grouping grouping, const Scope& scope, std::optional<uint64_t> steps_in_windows)
      : lead_(scope.steps->lead), steps_in_windows_(steps_in_windows), replay_(*this, scope) {
    for (size_t i = 0; i < kMostRuns; ++i) tables_.emplace_back(grouping);
    const StepList& steps = *scope.StepsOf(lead_);
    if (steps_in_windows_) return;
    for (const Step& step : steps) CountStep(step.end, steps.size());
  }

  void Consume(const Record& record) override { replay_.Consume(record); }

  bool is_rough() const { return is_rough_; }
  std::vector<Run> Runs() const;

 private:
  void CountStep(Nanos end, uint64_t of) {
    ++steps_.at(ends_.size());
    const uint64_t runs = std::min<uint64_t>(of, kMostRuns);
    if (++counted_ * runs >= (ends_.size() + 1) * of && ends_.size() + 1 < runs)
      ends_.push_back(end);
  }
  RowTable& TableAt(Nanos time) {
    return tables_[std::upper_bound(ends_.begin(), ends_.end(), time) - ends_.begin()];
  }
  bool Counts(const Call& call) const {
    return call.whole && (!steps_in_windows_ || call.enter.thread.process == lead_);
  }

  void OnCall(const Call& call, Callers /*callers*/) override {
    if (Counts(call))
      (steps_in_windows_ ? tables_[ends_.size()] : TableAt(call.enter.time)).Add(call);
  }
  void OnGpuTime(const Call& call) override {
    if (Counts(call)) TableAt(call.enter.time).AddUsage(call);
  }
  void OnStretch(ProcessId process, Nanos end, Stretch stretch) override {
    if (!steps_in_windows_ || process != lead_) return;
    for (RowTable& table : tables_) table.sums().EndStretch(process, end, stretch);
    if (stretch == Stretch::kWholeStep) CountStep(end, *steps_in_windows_);
  }
  void OnScaling(ProcessId process, const Scaling& scaling, const TimeSplit& /*time*/) override {
    is_rough_ |= process == lead_ && scaling.method == Scaling::Method::kBySamples;
    const Scaling as_seen{steps_in_windows_ ? Scaling::Method::kBySteps : Scaling::Method::kExact};
    for (RowTable& table : tables_) table.sums().Conclude(process, as_seen, replay_.definitions());
  }
  void OnProcess(const ProcessStart& start) override { owners_.pids[start.process] = start.pid; }

  ProcessId lead_;
  std::optional<uint64_t> steps_in_windows_;
  Replay replay_;
  std::deque<RowTable> tables_;
  std::array<double, kMostRuns> steps_{};
  std::vector<Nanos> ends_;  // Of each run but the last.
  uint64_t counted_ = 0;
  Owners owners_;
  bool is_rough_ = false;
};

OpRow SumOfOwnUsage(const std::vector<OpRow>& rows) {
  OpRow sum;
  for (const OpRow& row : rows) {
    sum.count = SaturatingAdd(sum.count, row.count);
    sum.self += row.self;
  }
  sum.total = sum.self;
  return sum;
}

std::vector<RunTables::Run> RunTables::Runs() const {
  std::vector<Run> runs;
  for (size_t i = 0; i < kMostRuns && steps_.at(i) > 0; ++i) {
    std::vector<OpRow> rows = tables_[i].Rows(replay_.definitions(), owners_);
    Run& run = runs.emplace_back(Run{.sum = SumOfOwnUsage(rows), .steps = steps_.at(i)});
    for (OpRow& row : rows) {
      std::string identity = RowIdentity(row);
      run.rows.emplace(std::move(identity), std::move(row));
    }
  }
  return runs;
}

// A first step warms up or is cut, and a last one that no boundary ends takes in what follows it.
void KeepOrdinarySteps(StepList& steps, StepSource source) {
  if (steps.size() > 1) steps.erase(steps.begin());
  if (steps.size() > 1 && source > StepSource::kOptimizer) steps.pop_back();
  if (source != StepSource::kModule) return;
  // If the recording began within a module's loop over its layers, each turn left was taken for a
  // call of it.
  const Nanos mean = (steps.back().end - steps.front().begin) / std::ssize(steps);
  steps.erase(steps.begin(), std::find_if(steps.begin(), steps.end() - 1, [&](const Step& step) {
                return step.duration() >= mean / 2;
              }));
}

// Nothing if steps cannot be set apart, as when no window held a whole one.
std::optional<FoundSteps> StepsToCompare(const SurveyedCapture& capture) {
  FoundSteps found = capture.survey.steps;
  StepList steps = StepsOf(found, found.lead);
  const bool is_selected = capture.report.selects_steps;
  if (steps.empty() || (capture.lead_method == Scaling::Method::kBySamples && !is_selected))
    return std::nullopt;
  if (capture.lead_method == Scaling::Method::kExact) {
    if (!is_selected) KeepOrdinarySteps(steps, found.summary.source);
    const auto lost_events = [](const Step& step) { return !step.timed && step.number > 0; };
    if (!std::all_of(steps.begin(), steps.end(), lost_events)) std::erase_if(steps, lost_events);
  }
  // Other ranks may have a step more or less, so all go by the same stretch of time.
  if (!is_selected) found.by_process.clear();
  found.summary.count = steps.size();
  found.summary.uncounted = 0;
  found.by_process[found.lead] = std::move(steps);
  return found;
}

// A beat may lie within calls, which belong to the step that it begins. So the scope must open
// before each series of steps. Returns how many steps' time that adds.
double ReachBackAStep(StepList& steps) {
  double added = 0;
  Nanos previous_end = 0;
  for (Step& step : steps) {
    const Nanos reach = std::min(step.begin - previous_end, step.duration());
    if (reach > 0) {
      added += static_cast<double>(reach) / static_cast<double>(step.duration());
      step.begin -= reach;
    }
    previous_end = step.end;
  }
  return added;
}

Estimate MeanStepTime(StepList steps, const SurveyedCapture& capture) {
  const auto is_untimed = [](const Step& step) { return !step.timed; };
  if (!std::all_of(steps.begin(), steps.end(), is_untimed)) {
    std::erase_if(steps, is_untimed);
  } else if (capture.lead_method == Scaling::Method::kBySamples && !capture.report.selects_steps) {
    // Those that were seen may reach from one window to the next.
    return {.value = static_cast<double>(capture.report.coverage.duration) /
                     static_cast<double>(capture.report.steps.count),
            .drift = kDriftOfRoughStep};
  }
  std::vector<RunSum> runs(std::min(steps.size(), kMostRuns));
  for (size_t i = 0; i < steps.size(); ++i) {
    RunSum& run = runs[i * runs.size() / steps.size()];
    run = {run.sum + static_cast<double>(steps[i].duration()), run.steps + 1};
  }
  Estimate mean = MeanOfRuns(runs);
  mean.drift = kDriftOfStep + (runs.size() < 2 ? kDriftWithNoSpread : 0);
  return mean;
}

// A job that has far more runnable threads than processors queues behind itself, and that is a
// cost like any other.
double ShareQueuedBehindOthers(const TimeReport& time, uint32_t processors) {
  constexpr double kOwnDoing = 1.5;  // As for the finding on oversubscription.
  constexpr double kMostShare = 0.95;
  double longest = 0;
  double runnable = 0;
  double queued = 0;
  for (const ThreadRow& thread : time.threads) {
    const ActivityTimes& times = thread.times;
    if (thread.tid != 0) longest = std::max(longest, static_cast<double>(times.total()));
    for (const Activity activity :
         {Activity::kOps, Activity::kPython, Activity::kNative, Activity::kQueued})
      runnable += static_cast<double>(times[activity]);
    // An op waits for the last of its pool's threads.
    if (thread.is_working || thread.is_in_pool)
      queued += static_cast<double>(times[Activity::kQueued]);
  }
  if (time.working_time <= 0 || (processors > 0 && runnable >= kOwnDoing * processors * longest))
    return 0;
  return std::min(queued / static_cast<double>(time.working_time), kMostShare);
}

class CostEstimator {
 public:
  CostEstimator(const CaptureCosts& costs, std::vector<RunTables::Run> runs)
      : costs_(costs), runs_(std::move(runs)) {}

  ByMeasure<Estimate> OfRow(const OpRow& row) const {
    const std::string identity = RowIdentity(row);
    std::vector<const OpRow*> in_runs;
    for (const RunTables::Run& run : runs_) {
      const auto found = run.rows.find(identity);
      in_runs.push_back(found != run.rows.end() ? &found->second : &absent_);
    }
    const bool is_estimated = costs_.capture.report.estimated;
    ByMeasure<Estimate> figures =
        Figures(row, in_runs, kDriftOfRow + (is_estimated ? kDriftOfEstimatedTime : 0));
    const auto probes = costs_.capture.probe_times.find(row.name);
    if (probes == costs_.capture.probe_times.end()) return figures;
    const auto& [calls, self, total] = probes->second;
    figures[Measure::kSelfTime].subtracted = self / calls * figures[Measure::kCount].value;
    figures[Measure::kTotalTime].subtracted = total / calls * figures[Measure::kCount].value;
    figures[Measure::kAverageTime].subtracted = total / calls;
    return figures;
  }

  ByMeasure<Estimate> OfSum(const OpRow& sum) const {
    std::vector<const OpRow*> in_runs;
    in_runs.reserve(runs_.size());
    for (const RunTables::Run& run : runs_) in_runs.push_back(&run.sum);
    return Figures(sum, in_runs, kDriftOfStep);
  }

 private:
  Estimate Spread(const std::vector<const OpRow*>& in_runs, Measure measure) const {
    std::vector<RunSum> sums;
    for (size_t i = 0; i < runs_.size(); ++i) {
      const auto value = static_cast<double>(ValueOf(*in_runs[i], measure));
      const auto calls = static_cast<double>(in_runs[i]->count);
      sums.push_back(IsOfOneCall(measure) ? RunSum{value * calls, calls}
                                          : RunSum{value, runs_[i].steps});
    }
    return MeanOfRuns(sums);
  }

  ByMeasure<Estimate> Figures(const OpRow& row, const std::vector<const OpRow*>& in_runs,
                              double drift_of_time) const {
    const bool is_estimated = costs_.capture.report.estimated;
    ByMeasure<Estimate> figures;
    for (const Measure measure : figures.Measures()) {
      const auto amount = static_cast<double>(ValueOf(row, measure));
      Estimate& figure = figures[measure];
      figure.value = IsOfOneCall(measure) ? amount : amount / costs_.steps;
      // The runs are not scaled up, so what they give is the error as a share.
      const Estimate spread = Spread(in_runs, measure);
      if (spread.value > 0) {
        figure.variance = spread.variance * std::pow(figure.value / spread.value, 2);
        figure.freedom = spread.freedom;
      } else if (!runs_.empty() && !row.is_sampled && !costs_.is_rough) {
        figure.variance =
            std::pow(figure.value, 2);  // No whole step had it, so it was seen by luck.
      }
      if (IsHostTime(measure) || IsGpuTime(measure)) {
        figure.drift = drift_of_time + (is_estimated ? kDriftOfEstimatedTime : 0) +
                       (std::isinf(figure.freedom) ? kDriftWithNoSpread : 0);
      } else if (is_estimated) {
        figure.drift = kDriftOfEstimatedCount;
      }
      if (IsHostTime(measure)) figure.queued = costs_.queued_share;
      const bool samples_tell = measure == Measure::kSelfTime || measure == Measure::kTotalTime;
      const bool is_from_samples = row.is_sampled || costs_.is_rough;
      if (samples_tell && is_from_samples)
        figure.variance += figure.value * kTimePerSample / costs_.steps;
      // The count of steps may then be one off.
      if (costs_.is_rough && costs_.step_time)
        figure.variance += std::pow(figure.value / costs_.steps, 2);
      figure.is_known = samples_tell || !is_from_samples;
    }
    return figures;
  }

  const CaptureCosts& costs_;
  std::vector<RunTables::Run> runs_;
  OpRow absent_;
};

void AddFigures(const Report& in_scope, std::vector<RunTables::Run> runs, CaptureCosts& costs) {
  const Report& report = costs.capture.report;
  costs.queued_share = ShareQueuedBehindOthers(in_scope.time, costs.capture.processors);
  const CostEstimator estimator(costs, std::move(runs));
  const OpRow sum = SumOfOwnUsage(in_scope.ops);
  costs.all_rows = estimator.OfSum(sum);
  if (const Nanos all = SumOfOwnUsage(report.ops).self.time; all > 0)
    costs.share_of_ops = static_cast<double>(sum.self.time) / static_cast<double>(all);
  std::map<std::string, RowCost> rows;
  for (const OpRow& row : report.ops) rows[RowIdentity(row)] = {row, true};
  for (const OpRow& row : in_scope.ops)
    rows.try_emplace(RowIdentity(row), RowCost{row}).first->second.figures = estimator.OfRow(row);
  for (auto& [identity, row] : rows) {
    costs.all_rows[Measure::kSelfTime].subtracted += row.figures[Measure::kSelfTime].subtracted;
    costs.rows.push_back(std::move(row));
  }
  costs.outside_time.value = std::max(
      static_cast<double>(in_scope.outside_ops.time) / costs.steps_of_time -
          costs.all_rows[Measure::kSelfTime].value * (1 - costs.steps / costs.steps_of_time),
      0.0);
  costs.outside_ops = in_scope.outside_ops;
  // Start-up is no part of a step. Where most steps were not seen, though, the rest are too few.
  costs.findings = report.steps.uncounted > 0 ? report.findings : in_scope.findings;
  costs.outside_lines = in_scope.time.outside_ops;
}

void AddStepTime(CaptureCosts& costs) {
  const SurveyedCapture& capture = costs.capture;
  const FoundSteps& found = costs.scope.steps ? *costs.scope.steps : capture.survey.steps;
  const Estimate& step = costs.step_time.emplace(MeanStepTime(StepsOf(found, found.lead), capture));
  // Steps that windows slowed are not timed.
  const double overhead = capture.report.coverage.overhead;
  if (capture.lead_method == Scaling::Method::kExact)
    costs.probe_time = step.value * overhead / (1 + overhead);
}

// It has the part of the step's spread that the ops lack. In windows it is what their estimate
// leaves of the step, and so has that error too.
void AddTimeOutsideOps(CaptureCosts& costs) {
  const Estimate& ops = costs.all_rows[Measure::kSelfTime];
  costs.outside_time = costs.Unspread(Measure::kSelfTime,
                                      Scaled(uint64_t{1}, costs.outside_time.value * costs.steps));
  costs.outside_time.variance += std::max(costs.step_time->variance - ops.variance, 0.0);
  if (costs.capture.report.estimated)
    costs.outside_time.variance +=
        ops.variance + std::pow(kDriftOfEstimatedTime * ops.value / 3, 2);
}

}  // namespace

bool IsHostTime(Measure measure) {
  return measure <= Measure::kAverageTime || measure == Measure::kGpuWait;
}

bool IsGpuTime(Measure measure) {
  return measure >= Measure::kSelfGpuTime && measure <= Measure::kAverageGpuTime;
}

std::string RowIdentity(const OpRow& row) {
  constexpr char kApart = '\0';
  std::string identity = fmt::format("{1}{0}{2}{0}{3}{0}{4}{0}{5}", kApart, row.name, row.module,
                                     row.shapes ? FormatShapes(*row.shapes) : "", row.pid, row.tid);
  for (const SourceLine& line : row.stack) identity += kApart + line.Frame();
  return identity;
}

Estimate CaptureCosts::Sampled(Nanos time) const {
  const double value = static_cast<double>(time) / steps_of_time;
  return {.value = value,
          .variance = value * kTimePerSample / steps_of_time,
          .drift = kDriftOfRow + kDriftWithNoSpread,
          .queued = queued_share};
}

Estimate CaptureCosts::Unspread(Measure measure, uint64_t amount) const {
  Estimate estimate = all_rows[measure];
  const double whole = std::exchange(estimate.value, static_cast<double>(amount) / steps);
  estimate.subtracted *= whole > 0 ? estimate.value / whole : 0;
  estimate.variance *= whole > 0 ? std::pow(estimate.value / whole, 2) : 0;
  if (IsHostTime(measure) || IsGpuTime(measure)) estimate.drift += kDriftOfRow - kDriftOfStep;
  return estimate;
}

absl::StatusOr<SurveyedCapture> SurveyForComparison(const Query& query, CaptureSource source) {
  ReportBuilder builder(query.grouping, {.label = query.label},
                        {.step_on = query.step_on, .keep_steps = true});
  ScalingNotes notes;
  Replay replay(notes);
  BothSinks both(builder, replay);
  TT_RETURN_IF_ERROR(source(both));
  SurveyedCapture capture{.processors = notes.processors};
  TT_ASSIGN_OR_RETURN(capture.report, FinishReport(builder, query, source));
  Survey& survey = capture.survey = {.scope = {.label = query.label},
                                     .steps = builder.replay().step_finder().Result(),
                                     .coverage = builder.replay().coverage()};
  if (capture.report.selects_steps) {
    TT_ASSIGN_OR_RETURN(survey.steps, SelectSteps(survey.steps, survey.coverage.info.schedule,
                                                  query.steps.value_or(StepRange{})));
    survey.scope.steps = survey.steps;
  }
  for (const auto& [name, times] : notes.probe_times)
    capture.probe_times[replay.definitions().TextOf(name)] = times;
  capture.lead_method = notes.methods[survey.steps.lead];
  return capture;
}

absl::StatusOr<CaptureCosts> MeasureCosts(SurveyedCapture capture, bool per_step,
                                          CaptureSource source) {
  CaptureCosts costs{.capture = std::move(capture)};
  const Report& report = costs.capture.report;
  costs.scope = costs.capture.survey.scope;
  if (per_step) {
    costs.scope.steps = StepsToCompare(costs.capture);
    costs.steps = costs.steps_of_time =
        static_cast<double>((costs.scope.steps ? costs.scope.steps->summary : report.steps).count);
    AddStepTime(costs);
  }
  if (per_step && costs.scope.steps) {
    const bool has_windows = costs.capture.lead_method != Scaling::Method::kExact;
    if (has_windows && !report.selects_steps)
      costs.steps_of_time += ReachBackAStep(costs.scope.steps->by_process.begin()->second);
    ReportBuilder builder(report.grouping, costs.scope);
    RunTables tables(report.grouping, costs.scope,
                     has_windows ? std::optional(report.coverage.traced_steps) : std::nullopt);
    BothSinks both(builder, tables);
    TT_RETURN_IF_ERROR(source(both));
    costs.is_rough = tables.is_rough();
    AddFigures(builder.Build(), tables.Runs(), costs);
  } else {
    costs.is_rough = report.estimated && (per_step || report.coverage.traced_steps == 0);
    AddFigures(report, {}, costs);
  }
  if (!per_step) return costs;
  costs.step_time->queued = costs.queued_share;
  AddTimeOutsideOps(costs);
  // How long the whole was queued is known, which is not so for any part.
  for (Estimate* whole : {&*costs.step_time, &costs.all_rows[Measure::kSelfTime]})
    whole->variance *= std::pow(1 - costs.queued_share, 2);
  return costs;
}

}  // namespace torchtrace
