#include "output/report_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/units.h"
#include "output/finding_output.h"
#include "output/gpu_output.h"
#include "output/rank_output.h"
#include "output/row_grid.h"
#include "output/time_output.h"

namespace torchtrace {
namespace {

using Lines = std::vector<std::string>;

OpRow Sum(const std::vector<OpRow>& rows) {
  OpRow sum;
  for (const OpRow& row : rows) {
    sum.count += row.count;
    sum.exceptions += row.exceptions;
    sum.self += row.self;
  }
  return sum;
}

std::string PartialCalls(const std::vector<OpRow>& partial) {
  const OpRow sum = Sum(partial);
  const auto longest = std::max_element(partial.begin(), partial.end(),
                                        [](auto& a, auto& b) { return a.self.time < b.self.time; });
  return fmt::format("Not in the rows: {} seen only in part ({}, most of it in {})",
                     FormatCountOf(sum.count, "call"), FormatDuration(sum.self.time),
                     ToPrintable(longest->name));
}

std::string OutsideOps(const Report& report) {
  const Coverage& coverage = report.coverage;
  return fmt::format(
      "Outside any op: {} ({} of the {}time{}), {} allocated, {} freed",
      FormatDuration(report.outside_ops.time),
      FormatShare(report.outside_ops.time,
                  coverage.is_estimated ? coverage.time.whole() : coverage.time.traced),
      coverage.is_estimated ? "" : "traced ", coverage.process_count > 1 ? " of all processes" : "",
      FormatBytes(report.outside_ops.allocated_bytes), FormatBytes(report.outside_ops.freed_bytes));
}

std::string Steps(const Report& report) {
  const StepSummary& steps = report.steps;
  if (steps.count == 0)
    return steps.marker.empty()
               ? ""
               : fmt::format("Steps: no call of {} ended", ToPrintable(steps.marker));
  return fmt::format("Steps{}: {}{}, by {}. {} {}, p95 {}, slowest {} (step {})",
                     report.selects_steps ? " selected" : "", steps.uncounted > 0 ? "about " : "",
                     FormatCount(steps.count), ToPrintable(steps.marker),
                     steps.uncounted > 0 ? fmt::format("Of the {} seen: median",
                                                       FormatCount(steps.count - steps.uncounted))
                                         : "Median",
                     FormatDuration(steps.median), FormatDuration(steps.p95),
                     FormatDuration(steps.slowest.duration()), steps.slowest.number);
}

bool LacksFiguresFor(Measure measure, const GpuUsage& gpu) {
  return measure >= Measure::kGpuAllocated ? gpu == GpuUsage{}
                                           : measure >= Measure::kSelfGpuTime && gpu.time == 0;
}

std::string Overhead(const Coverage& coverage) {
  if (!coverage.info.budget)
    return fmt::format("at least {:.0f}%", std::floor(100 * coverage.overhead));
  if (coverage.info.budget == 0U) return fmt::format("about {:.1f}%", 100 * coverage.overhead);
  return fmt::format("about {:.1f}%, of a budget of {:g}%", 100 * coverage.overhead,
                     *coverage.info.budget / 1e4);
}

std::string HowEstimated(const Coverage& coverage) {
  if (coverage.time.traced == 0)
    return fmt::format("Times are estimates from {}. Calls and bytes were not counted.",
                       FormatCountOf(coverage.samples, "sample"));
  return fmt::format(
      "Counts, times and bytes are estimates, scaled up from {}. --exact traces everything.",
      coverage.traced_steps > 0 ? FormatCountOf(coverage.traced_steps, "whole step")
                                : "parts of steps and from samples");
}

Lines Totals(const Report& report) {
  const Coverage& coverage = report.coverage;
  const OpRow sum = Sum(report.ops);
  Lines lines;
  lines.push_back("Self CPU time total: " + FormatDuration(sum.self.time));
  if (sum.self.gpu.time > 0)
    lines.push_back("Self CUDA time total: " + FormatDuration(sum.self.gpu.time));
  if (const std::string steps = Steps(report); !steps.empty()) lines.push_back(steps);
  if (report.label.empty() && coverage.info.budget != 0U) lines.push_back(OutsideOps(report));
  if (!report.partial_ops.empty()) lines.push_back(PartialCalls(report.partial_ops));
  if (sum.exceptions > 0) {
    lines.push_back("Ended by an exception: " + FormatCountOf(sum.exceptions, "call"));
  }
  if (coverage.unsized_frees > 0) {
    lines.push_back(fmt::format("Not in the freed bytes: {} whose allocation was not seen",
                                FormatCountOf(coverage.unsized_frees, "block")));
  }
  // Rounded down, so that only a whole recording reads 100%.
  const double shown_coverage = std::floor(coverage.TracedShare() * 1e4) / 1e4;
  lines.push_back(fmt::format("Lost events: {}. Coverage: {}. Overhead: {}",
                              FormatCount(coverage.lost_events), FormatPercent(shown_coverage, 1),
                              Overhead(coverage)));
  if (report.estimated) lines.push_back(HowEstimated(coverage));
  if (coverage.lost_events > 0) {
    lines.emplace_back(
        "Warning: The job made events faster than they were read, so the rows "
        "lack the calls of the time that was lost.");
  }
  for (const std::string& text : coverage.warnings)
    lines.push_back("Warning: " + ToPrintable(text));
  return lines;
}

}  // namespace

std::string FormatTitle(const Coverage& coverage) {
  constexpr size_t kCommandWidth = 60;
  if (coverage.processes.empty()) return "No process was traced.";
  const ProcessSummary& first = coverage.processes.front();
  std::string title =
      fmt::format("PID {} ({})", first.pid, Shorten(ToPrintable(first.command), kCommandWidth));
  if (coverage.process_count > 1) {
    title += " and " + FormatCountOf(coverage.process_count - 1, "more process", "more processes");
  }
  return fmt::format("{}, traced for {}", title, FormatDuration(coverage.duration));
}

std::string FormatReportTable(const Report& report, const ReportView& view, size_t width) {
  std::string text = Wrap(FormatTitle(report.coverage), width);
  if (!report.label.empty()) text += Wrap("Under the label " + ToPrintable(report.label), width);
  Lines notes;
  if (report.ops.empty()) {
    notes.emplace_back(
        "No op ran from start to end while tracing. The job was idle, blocked, "
        "outside PyTorch, or in one op that outlasted the recording.");
  } else {
    const std::vector<OpRow> rows = view.Select(report.ops);
    const Grid grid = LayOutRows(rows, report.grouping, view.sort_by, Sum(report.ops).self, width);
    text += grid.text;
    if (rows.size() < report.ops.size()) {
      notes.push_back(FormatCountOf(report.ops.size() - rows.size(), "more row") +
                      " (--rows 0 shows all)");
    }
    if (!grid.dropped_headings.empty()) {
      notes.push_back(fmt::format("Too narrow for: {} (widen the terminal, or pipe to less -S)",
                                  fmt::join(grid.dropped_headings, ", ")));
    }
    if (LacksFiguresFor(view.sort_by, report.GpuTotal())) {
      notes.emplace_back(
          "The capture has no GPU figures for that key, so the rows are in order of Self CPU.");
    }
  }
  for (const Lines& lines : {notes, Totals(report)}) {
    for (const std::string& line : lines) text += Wrap(line, width);
  }
  text += FormatTimeText(report.time, width);
  text += FormatGpuText(report, view.rows, width);
  text += FormatRankText(report.ranks, view.rows, width);
  return report.findings.empty() ? text : text + '\n' + FormatFindings(report.findings, width);
}

}  // namespace torchtrace
