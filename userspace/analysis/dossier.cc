#include "analysis/dossier.h"

#include <fmt/format.h>

#include <algorithm>
#include <initializer_list>

#include "analysis/sort_key.h"

namespace torchtrace {
namespace {

// Lets several analyses share one reading of the capture.
absl::Status ReadIntoEach(CaptureSource source, std::initializer_list<RecordSink*> sinks) {
  struct Fork final : RecordSink {
    void Consume(const Record& record) override {
      for (RecordSink* sink : sinks) sink->Consume(record);
    }
    std::vector<RecordSink*> sinks;
  } fork;
  fork.sinks = sinks;
  return source(fork);
}

template <typename Item>
void KeepFirst(size_t most, std::vector<Item>& items, std::string_view what, Dossier& dossier) {
  if (items.size() <= most) return;
  dossier.left_out.push_back(fmt::format("{} of {} {}", FormatCount(items.size() - most),
                                         FormatCount(items.size()), what));
  items.erase(items.begin() + static_cast<ptrdiff_t>(most), items.end());
}

OpRow TotalOfRows(const std::vector<OpRow>& rows) {
  OpRow total;
  for (const OpRow& row : rows) {
    total.count = SaturatingAdd(total.count, row.count);
    total.self += row.self;
  }
  return total;
}

void CutReport(Dossier& dossier) {
  Report& report = dossier.report;
  dossier.whole_calls = TotalOfRows(report.ops);
  dossier.partial_calls = TotalOfRows(std::exchange(report.partial_ops, {}));
  // As one row, so that the report's own totals still hold.
  if (dossier.partial_calls.count > 0) report.partial_ops = {dossier.partial_calls};
  SortRows(report.ops, report.gpu.time > 0 ? Measure::kSelfGpuTime : Measure::kSelfTime);
  KeepFirst(2000, report.ops, "ops", dossier);
  KeepFirst(100, report.findings, "findings on time", dossier);
  KeepFirst(200, report.time.threads, "threads", dossier);
  KeepFirst(200, report.time.outside_ops, "lines outside ops", dossier);
  KeepFirst(200, report.coverage.processes, "processes", dossier);
  KeepFirst(500, report.gpu.kernels, "kernels", dossier);
  KeepFirst(200, report.gpu.waits, "waits for a GPU", dossier);
  KeepFirst(32, report.gpu.devices, "GPUs", dossier);
  for (DeviceRow& device : report.gpu.devices)
    KeepFirst(50, device.gaps, fmt::format("causes of idle time in PID {}", device.pid), dossier);
}

void AddTree(Metric metric, CallTree tree, Dossier& dossier) {
  if (AmountOf(tree.root().total, metric) > 0) dossier.trees[metric] = std::move(tree);
}

// What --step-on gave, if anything.
std::string NamedMarkerOf(const Survey& survey) {
  const StepSummary& steps = survey.steps.summary;
  return steps.source == StepSource::kNamed || steps.count == 0 ? steps.marker : "";
}

absl::StatusOr<std::vector<ExcerptChoice>> AddTime(const Survey& survey, CaptureSource source,
                                                   Dossier& dossier) {
  using enum Metric;
  // With no selection the scope has no steps, and the builder finds them as the survey did.
  ReportBuilder report({}, survey.scope, {.step_on = NamedMarkerOf(survey)});
  OpDetailsBuilder details(survey.scope);
  CallTreeBuilder trees(survey.scope);
  ExcerptChooser chooser(survey);
  TT_RETURN_IF_ERROR(ReadIntoEach(source, {&report, &details, &trees, &chooser}));
  dossier.report = report.Build();
  dossier.report.coverage.warnings.insert(survey.coverage.warnings.begin(),
                                          survey.coverage.warnings.end());
  CutReport(dossier);
  dossier.details = details.Build(trees.Build(kGpu));
  dossier.phases = TimeByPhase(trees.Build(kCpu));
  for (const Metric metric : {kCpu, kGpu, kWall, kOnCpu, kAllocated, kGpuAllocated})
    AddTree(metric, trees.Build(metric), dossier);
  return chooser.Choose();
}

absl::Status AddMemory(const Survey& survey, CaptureSource source, Dossier& dossier) {
  using enum Metric;
  TT_ASSIGN_OR_RETURN(dossier.memory, BuildMemoryReport(survey, source));
  MemoryReport& memory = dossier.memory;
  for (const Metric metric : {kPeak, kLive, kResident, kHeap, kHeapPeak, kHeapAllocated})
    AddTree(metric, memory.TreeOf(metric), dossier);
  KeepFirst(100, memory.findings, "findings on memory", dossier);
  KeepFirst(12, memory.devices, "timelines of tensor memory", dossier);
  KeepFirst(24, memory.hosts, "timelines of host memory", dossier);
  KeepFirst(24, memory.pinned, "processes' pinned memory", dossier);
  return absl::OkStatus();
}

// The more moments there are, the less is listed for each.
size_t HoldingsPerMoment(const MemoryReport& memory) {
  constexpr size_t kInAll = 240'000;
  size_t moments = 1;
  for (const DeviceMemory& device : memory.devices) moments += device.timeline.size();
  return std::clamp<size_t>(kInAll / moments, 4, 100);
}

}  // namespace

absl::StatusOr<Dossier> BuildDossier(const Survey& survey, CaptureSource source) {
  Dossier dossier;
  TT_ASSIGN_OR_RETURN(const std::vector<ExcerptChoice> choices, AddTime(survey, source, dossier));
  TT_RETURN_IF_ERROR(AddMemory(survey, source, dossier));
  ExcerptBuilder excerpts(survey, choices);
  HoldingsBuilder holdings(dossier.memory, survey.scope);
  TT_RETURN_IF_ERROR(ReadIntoEach(source, {&excerpts, &holdings}));
  dossier.excerpts = std::move(excerpts).Build();
  dossier.holdings = holdings.Build(HoldingsPerMoment(dossier.memory));
  return dossier;
}

}  // namespace torchtrace
