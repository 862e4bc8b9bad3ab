#include "analysis/time_report.h"

#include <algorithm>

namespace torchtrace {
namespace {

using Spans = std::vector<const ThreadTimes::Span*>;

// Nothing if samples cover too little of the time.
std::optional<ActivityTimes> TimesBetween(const Spans& spans, Nanos begin, Nanos end) {
  constexpr Nanos kFewSamples = 12 * kMillisecond;
  ActivityTimes sum;
  auto span =
      std::partition_point(spans.begin(), spans.end(), [&](auto* s) { return s->end <= begin; });
  for (; span != spans.end() && (*span)->end - (*span)->times.total() < end; ++span) {
    const Nanos length = (*span)->times.total();
    const Nanos overlap = std::min(end, (*span)->end) - std::max(begin, (*span)->end - length);
    if (overlap > 0)
      sum.Add((*span)->times, static_cast<double>(overlap) / static_cast<double>(length));
  }
  if (sum.total() < std::max(kFewSamples, (end - begin) / 2)) return std::nullopt;
  return sum;
}

ActivityTimes FittedTo(const ActivityTimes& times, Nanos length) {
  ActivityTimes fitted;
  fitted.Add(times, static_cast<double>(length) / static_cast<double>(times.total()));
  return fitted;
}

void AddSteps(const ThreadTimes& times, const FoundSteps& steps, TimeReport& report) {
  if (steps.recent.empty()) return;
  Spans spans;
  for (const ThreadTimes::Span& span : times.history()) {
    if (span.thread == ThreadId{steps.lead, steps.lead_thread}) spans.push_back(&span);
  }
  std::stable_sort(spans.begin(), spans.end(), [](auto* a, auto* b) { return a->end < b->end; });
  const auto row_of = [&](const Step& step) -> std::optional<StepRow> {
    const std::optional<ActivityTimes> sum = TimesBetween(spans, step.begin, step.end);
    if (!sum) return std::nullopt;
    return StepRow{step, FittedTo(*sum, step.duration())};
  };
  const bool has_timed =
      std::any_of(steps.recent.begin(), steps.recent.end(), [](auto& step) { return step.timed; });
  Nanos length = 0;
  Nanos count = 0;
  for (const Step& step : steps.recent) {
    if (step.timed || !has_timed) {
      length = SaturatingAdd(length, step.duration());
      ++count;
    }
    if (const std::optional<StepRow> row = row_of(step)) report.steps.push_back(*row);
  }
  report.slowest_step = row_of(steps.summary.slowest);
  if (const auto sum = TimesBetween(spans, steps.recent.front().begin, steps.recent.back().end))
    report.mean_step = FittedTo(*sum, length / count);
}

}  // namespace

TimeReport BuildTimeReport(const ThreadTimes& times, const FoundSteps& steps,
                           const Definitions& definitions) {
  TimeReport report;
  std::map<Activity, TimeByStack> outside;
  for (const auto& [id, process] : times.processes()) {
    for (const auto& [tid, thread] : process.threads) {
      if (thread.times.total() == 0) continue;
      report.threads.push_back({process.pid, tid, tid != 0 ? thread.name : "(other threads)",
                                thread.is_in_pool, process.IsWorking(tid), thread.switches,
                                thread.times});
      if (!process.IsWorking(tid)) continue;
      report.working_time = SaturatingAdd(report.working_time, thread.times.total());
      for (const Activity activity : {Activity::kPython, Activity::kBlocked})
        Merge(thread.StacksOf(activity), outside[activity]);
    }
  }
  const auto rank = [](const ThreadRow& row) {
    return std::pair(row.is_working,
                     row.is_working ? 0 : row.times.total() - row.times[Activity::kBlocked]);
  };
  std::stable_sort(report.threads.begin(), report.threads.end(),
                   [&](const ThreadRow& a, const ThreadRow& b) { return rank(a) > rank(b); });
  StackFactsCache facts(definitions);
  for (auto& [activity, stacks] : outside) {
    absl::erase_if(stacks, [&](const auto& entry) { return !facts.Of(entry.first).ops.empty(); });
    for (LineTime& line : LineTimes(definitions, stacks))
      report.outside_ops.push_back({std::move(line), activity});
  }
  std::stable_sort(report.outside_ops.begin(), report.outside_ops.end(),
                   [](auto& a, auto& b) { return a.line.time > b.line.time; });
  AddSteps(times, steps, report);
  return report;
}

}  // namespace torchtrace
