#include "analysis/capture_diff.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "analysis/comparability.h"
#include "analysis/row_pairs.h"

namespace torchtrace {
namespace {

// For a row that a capture lacks. Samples miss what is short, and never show a label.
ByMeasure<Estimate> FiguresOfAbsentRow(const CaptureCosts& costs, const OpRow& in_the_other) {
  ByMeasure<Estimate> figures;
  for (const Measure measure : figures.Measures())
    figures[measure].is_known =
        !costs.is_rough || (in_the_other.is_sampled && measure <= Measure::kTotalTime);
  return figures;
}

RowChange CompareRow(const CaptureDiff& diff, const RowPair& pair) {
  RowChange change{.row = (pair.after != nullptr ? pair.after : pair.before)->row};
  const auto figures_of = [&](const RowCost* cost, const CaptureCosts& costs, auto& reported) {
    if (cost != nullptr && cost->is_reported) reported = cost->row;
    return cost != nullptr ? cost->figures : FiguresOfAbsentRow(costs, change.row);
  };
  const ByMeasure<Estimate> before = figures_of(pair.before, diff.before.costs, change.before);
  const ByMeasure<Estimate> after = figures_of(pair.after, diff.after.costs, change.after);
  for (const Measure measure : before.Measures()) {
    NoiseFloor floor = diff.FloorOfPart(measure);
    if (IsOfOneCall(measure))
      floor.least /= std::max({before[Measure::kCount].value, after[Measure::kCount].value, 1.0});
    change.figures[measure] = CompareEstimates(before[measure], after[measure], floor);
  }
  // Not the bytes freed, which move with a tensor's last use and cost nothing.
  for (const Measure measure :
       {Measure::kSelfTime, Measure::kTotalTime, Measure::kCount, Measure::kAllocated,
        Measure::kSelfGpuTime, Measure::kTotalGpuTime, Measure::kGpuAllocated, Measure::kLaunches})
    change.is_changed |= change.figures[measure].is_change();
  const auto ran = [](const ByMeasure<Estimate>& figures) {
    return figures[Measure::kCount].value > 0 || figures[Measure::kTotalTime].value > 0;
  };
  change.is_in_steps = ran(before) || ran(after);
  if (change.is_changed && ran(before) != ran(after))
    change.presence = ran(after) ? Presence::kNew : Presence::kGone;
  return change;
}

// Tracing one capture may have cost more than tracing the other, which is no change in the job.
void AllowForProbes(CaptureCosts& dearer, const CaptureCosts& other) {
  // Traps cost more than can be metered. That cancels out only if both captures have them.
  const bool are_alike = dearer.capture.report.estimated == other.capture.report.estimated;
  const double extra = (dearer.probe_time - other.probe_time) * (are_alike ? 1 : 2);
  if (!dearer.step_time || extra <= 0) return;
  const double share = std::min(extra / dearer.step_time->value, 1.0);
  dearer.step_time->excess += share;
  dearer.outside_time.excess += share;
  if (!are_alike) dearer.all_rows[Measure::kSelfTime].excess += share;
}

Estimate AllocatedInAll(const CaptureCosts& costs, Measure measure, uint64_t outside_ops) {
  Estimate bytes = costs.all_rows[measure];
  const Estimate outside = costs.Unspread(measure, outside_ops);
  bytes.value += outside.value;
  bytes.variance = std::pow(std::sqrt(bytes.variance) + std::sqrt(outside.variance), 2);
  // Those are scaled up by time, and not by steps.
  if (costs.capture.report.estimated && bytes.value > 0)
    bytes.drift += outside.value / bytes.value / 2;
  return bytes;
}

void AddTotals(CaptureDiff& diff) {
  using Kind = TotalChange::Kind;
  const CaptureCosts& before = diff.before.costs;
  const CaptureCosts& after = diff.after.costs;
  const auto add = [&](Kind kind, auto figure_of, NoiseFloor more = {}) {
    const FigureChange change = CompareEstimates(figure_of(before), figure_of(after), more);
    if (change.before.value > 0 || change.after.value > 0) diff.totals.push_back({kind, change});
  };
  const NoiseFloor floor = diff.FloorOfWhole(Measure::kSelfTime);
  if (diff.per_step)
    add(
        Kind::kStep, [](auto& costs) { return *costs.step_time; }, floor);
  add(
      Kind::kOps, [](auto& costs) { return costs.all_rows[Measure::kSelfTime]; }, floor);
  if (diff.per_step)
    add(
        Kind::kOutsideOps, [](auto& costs) { return costs.outside_time; },
        diff.FloorOfPart(Measure::kSelfTime));
  add(Kind::kGpu, [](auto& costs) { return costs.all_rows[Measure::kSelfGpuTime]; });
  add(Kind::kCalls, [](auto& costs) { return costs.all_rows[Measure::kCount]; });
  add(Kind::kAllocated, [](auto& costs) {
    return AllocatedInAll(costs, Measure::kSelfAllocated, costs.outside_ops.allocated_bytes);
  });
  add(Kind::kGpuAllocated, [](auto& costs) {
    return AllocatedInAll(costs, Measure::kGpuAllocated, costs.outside_ops.gpu.allocated_bytes);
  });
}

// A capture with no shim has no kernel times, which is not to say that they were 0.
void ForgetUnmeasuredGpuTimes(CaptureCosts& costs, const CaptureCosts& other) {
  if (costs.capture.report.coverage.has_gpu_times || !other.capture.report.coverage.has_gpu_times)
    return;
  for (const Measure measure : costs.all_rows.Measures()) {
    if (!IsGpuTime(measure)) continue;
    costs.all_rows[measure].is_known = false;
    for (RowCost& row : costs.rows) row.figures[measure].is_known = false;
  }
}

// The highest that any process has on the device, and whether that is a lower bound.
std::pair<Estimate, bool> PeakOn(const std::string& name, const ComparedCapture& capture) {
  constexpr double kDriftOfPeak = 0.01;          // Threads need not allocate in the same order.
  constexpr double kDriftOfPeakInWindows = 0.5;  // It depends on what the censuses met.
  const CaptureCosts& costs = capture.costs;
  for (const DeviceMemory& device : capture.memory.devices) {
    if (NameOf(device.device) != name) continue;
    return {{.value = static_cast<double>(device.peak().moment.bytes),
             .drift = costs.capture.report.estimated ? kDriftOfPeakInWindows : kDriftOfPeak,
             .is_known = !costs.is_rough},
            device.peak_is_lower_bound};
  }
  return {{.is_known = !costs.is_rough}, false};
}

void AddPeaks(CaptureDiff& diff) {
  std::set<std::string> devices;
  for (const ComparedCapture* capture : {&diff.before, &diff.after}) {
    for (const DeviceMemory& device : capture->memory.devices)
      devices.insert(NameOf(device.device));
  }
  for (const std::string& device : devices) {
    const auto [before, before_is_bound] = PeakOn(device, diff.before);
    const auto [after, after_is_bound] = PeakOn(device, diff.after);
    FigureChange change = CompareEstimates(before, after);
    // Two bounds miss the same. One that lies below a true peak says nothing.
    const bool lower_is_bound = change.difference() > 0 ? before_is_bound : after_is_bound;
    if (change.is_change() && before_is_bound != after_is_bound && lower_is_bound)
      change.verdict = Verdict::kUnknown;
    diff.totals.push_back(
        {TotalChange::Kind::kPeak, change, device, before_is_bound, after_is_bound});
  }
}

// By function, since a sample's line calls too little to be known again by.
void AddOutsideChanges(CaptureDiff& diff) {
  struct Sums {
    std::array<Nanos, 2> times{};
    double longest_time = 0;
    OutsideRow longest;
  };
  std::map<std::pair<std::string, Activity>, Sums> functions;
  for (const size_t side : {0, 1}) {
    const CaptureCosts& costs = (side == 0 ? diff.before : diff.after).costs;
    for (const OutsideRow& row : costs.outside_lines) {
      // With no steps, waiting is mostly the recording's length.
      if (!diff.per_step && row.activity == Activity::kBlocked) continue;
      Sums& sums = functions[{row.line.function, row.activity}];
      sums.times.at(side) = SaturatingAdd(sums.times.at(side), row.line.time);
      if (const double time = costs.Sampled(row.line.time).value; time >= sums.longest_time)
        sums = {sums.times, time, row};
    }
  }
  // Samples cannot take the probes' time out, and between windows they show no label.
  const auto& [before, after] = std::tie(diff.before.costs, diff.after.costs);
  NoiseFloor floor = diff.FloorOfPart(Measure::kSelfTime);
  floor.least += std::abs(before.probe_time - after.probe_time);
  for (const auto& [key, sums] : functions) {
    const FigureChange change =
        CompareEstimates(before.Sampled(sums.times[0]), after.Sampled(sums.times[1]), floor);
    if (change.is_change()) diff.outside.push_back({sums.longest, change});
  }
  std::stable_sort(diff.outside.begin(), diff.outside.end(), [](auto& a, auto& b) {
    return std::abs(a.change.difference()) > std::abs(b.change.difference());
  });
}

// By kind: lines move, and processes get other numbers.
FindingChanges CompareFindings(const std::vector<Finding>& before,
                               const std::vector<Finding>& after) {
  const auto has_kind = [](const std::vector<Finding>& findings, const Finding& wanted) {
    return std::ranges::find(findings, wanted.kind, &Finding::kind) != findings.end();
  };
  FindingChanges changes;
  for (const Finding& finding : after)
    (has_kind(before, finding) ? changes.stayed : changes.came).push_back(finding);
  for (const Finding& finding : before) {
    if (!has_kind(after, finding)) changes.went.push_back(finding);
  }
  return changes;
}

absl::StatusOr<SurveyedCapture> SurveyNamed(const Query& query, const NamedSource& named) {
  absl::StatusOr<SurveyedCapture> capture = SurveyForComparison(query, named.source);
  if (capture.ok() || CauseOf(capture.status()).starts_with(named.name)) return capture;
  return Explain(capture.status(), named.name);
}

absl::StatusOr<ComparedCapture> MeasureNamed(SurveyedCapture capture, bool per_step,
                                             const NamedSource& named) {
  ComparedCapture compared{.name = named.name};
  TT_ASSIGN_OR_RETURN(compared.memory, BuildMemoryReport(capture.survey, named.source));
  TT_ASSIGN_OR_RETURN(compared.costs, MeasureCosts(std::move(capture), per_step, named.source));
  return compared;
}

}  // namespace

bool CaptureDiff::steps_go_by_different_rules() const {
  const StepSummary& first = before.costs.capture.report.steps;
  const StepSummary& second = after.costs.capture.report.steps;
  // A change of optimizer or of loader changes the label, and not what a step is.
  return per_step && first.marker != second.marker &&
         (first.source != second.source || first.source == StepSource::kNamed ||
          first.source == StepSource::kModule);
}

bool CaptureDiff::has_change() const {
  return !outside.empty() || std::ranges::any_of(rows, &RowChange::is_changed) ||
         std::ranges::any_of(totals, [](auto& total) { return total.change.is_change(); });
}

const TotalChange* CaptureDiff::Total(TotalChange::Kind kind) const {
  const auto found = std::ranges::find(totals, kind, &TotalChange::kind);
  return found != totals.end() ? &*found : nullptr;
}

NoiseFloor CaptureDiff::FloorOfWhole(Measure measure) const {
  constexpr double kOneInterruption = 5.0 * kMillisecond;
  constexpr double kErrorOfProbeCost = 0.1;
  if (!IsHostTime(measure)) return {};
  // Each recording measures what a probe costs, and the two may disagree.
  const auto [cheaper, dearer] = std::minmax(before.costs.capture.report.coverage.info.probe_cost,
                                             after.costs.capture.report.coverage.info.probe_cost);
  return {.least = kOneInterruption / std::min(before.costs.steps, after.costs.steps),
          .of_subtracted =
              kErrorOfProbeCost +
              (dearer > 0 ? 1 - static_cast<double>(cheaper) / static_cast<double>(dearer) : 0)};
}

NoiseFloor CaptureDiff::FloorOfPart(Measure measure) const {
  NoiseFloor floor = FloorOfWhole(measure);
  if (!IsHostTime(measure) && !IsGpuTime(measure)) return floor;
  // Scaling up from windows makes much of one slow call.
  const auto least_of = [&](const CaptureCosts& costs) {
    const double share = costs.is_rough ? 0.1 : costs.capture.report.estimated ? 0.03 : 0.01;
    return share *
           costs.all_rows[IsGpuTime(measure) ? Measure::kSelfGpuTime : Measure::kSelfTime].value;
  };
  floor.least += std::max(least_of(before.costs), least_of(after.costs));
  return floor;
}

absl::StatusOr<CaptureDiff> CompareCaptures(const Query& query, const NamedSource& before,
                                            const NamedSource& after) {
  TT_ASSIGN_OR_RETURN(SurveyedCapture first, SurveyNamed(query, before));
  TT_ASSIGN_OR_RETURN(SurveyedCapture second, SurveyNamed(query, after));
  CaptureDiff diff{.per_step = first.report.steps.count > 0 && second.report.steps.count > 0};
  TT_ASSIGN_OR_RETURN(diff.before, MeasureNamed(std::move(first), diff.per_step, before));
  TT_ASSIGN_OR_RETURN(diff.after, MeasureNamed(std::move(second), diff.per_step, after));
  for (const auto& [costs, other] : {std::pair(&diff.before.costs, &diff.after.costs),
                                     std::pair(&diff.after.costs, &diff.before.costs)}) {
    AllowForProbes(*costs, *other);
    ForgetUnmeasuredGpuTimes(*costs, *other);
  }
  AddTotals(diff);
  AddPeaks(diff);
  for (const RowPair& pair : PairRows(diff.before.costs, diff.after.costs))
    diff.rows.push_back(CompareRow(diff, pair));
  AddOutsideChanges(diff);
  diff.on_time = CompareFindings(diff.before.costs.findings, diff.after.costs.findings);
  diff.on_memory = CompareFindings(diff.before.memory.findings, diff.after.memory.findings);
  diff.warnings = ComparabilityWarnings(diff);
  return diff;
}

void SortRowChanges(std::vector<RowChange>& rows, Measure measure) {
  const auto rank = [&](const RowChange& row) {
    const FigureChange& figure = row.figures[measure];
    return std::tuple(figure.is_change(), row.is_changed, row.is_in_steps,
                      std::abs(figure.difference()), figure.after.value);
  };
  std::stable_sort(rows.begin(), rows.end(), [&](auto& a, auto& b) { return rank(a) > rank(b); });
}

}  // namespace torchtrace
