#include "output/diff_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/text.h"
#include "output/change_text.h"
#include "output/grid.h"
#include "output/row_grid.h"
#include "output/tensor_text.h"

namespace torchtrace {
namespace {

std::string HeadingOfMeasure(Measure measure) {
  // In the order of the enum.
  constexpr std::array kHeadings = {"Self CPU",      "CPU total",  "CPU time avg",   "CPU Mem",
                                    "Self CPU Mem",  "CPU Freed",  "Self CPU Freed", "Calls",
                                    "Self CUDA",     "CUDA total", "CUDA time avg",  "CUDA Mem",
                                    "Self CUDA Mem", "CUDA Freed", "Launches",       "GPU Wait"};
  return kHeadings.at(static_cast<size_t>(measure));
}

std::string IntroduceCapture(std::string_view role, const ComparedCapture& capture, bool per_step) {
  const Report& report = capture.costs.capture.report;
  std::string text = fmt::format("{} {}, ", role, capture.name);
  if (per_step) {
    text += fmt::format("{} by {}", FormatCountOf(Scaled(uint64_t{1}, capture.costs.steps), "step"),
                        report.steps.marker);
  } else {
    text += "traced for " + FormatDuration(report.coverage.duration);
  }
  if (report.estimated)
    text +=
        fmt::format(", estimated (coverage {})", FormatPercent(report.coverage.TracedShare(), 1));
  return ToPrintable(text);
}

// The four columns that compare one figure.
std::vector<GridColumn> ChangeColumns(std::string name) {
  return {{.heading = std::move(name), .is_text = true, .priority = 100},
          {.heading = "Before", .priority = 97},
          {.heading = "After", .priority = 98},
          {.heading = "Change", .priority = 99}};
}

std::string FormatTotalChanges(const CaptureDiff& diff, size_t width) {
  if (diff.totals.empty()) return "";
  std::vector<GridColumn> columns = ChangeColumns(diff.per_step ? "Per step" : "In all");
  columns.push_back({.heading = "Noise", .priority = 50});
  for (const TotalChange& total : diff.totals) {
    const FigureChange& change = total.change;
    const auto cell = [&](const Estimate& figure, bool is_lower_bound) {
      return (is_lower_bound && figure.is_known ? ">= " : "") + FormatFigure(figure, UnitOf(total));
    };
    AddRow(columns, {TitleOf(total), cell(change.before, total.before_is_lower_bound),
                     cell(change.after, total.after_is_lower_bound), FormatChange(change),
                     FormatNoise(change)});
  }
  return LayOutGrid(std::move(columns), width).text;
}

// Both figures if they differ, and else the later.
std::string BothIfChanged(const FigureChange& change, FigureUnit unit) {
  const std::string after = FormatFigure(change.after, unit);
  return change.verdict == Verdict::kSame ? after
                                          : FormatFigure(change.before, unit) + " -> " + after;
}

class RowChangeColumns {
 public:
  explicit RowChangeColumns(std::span<const RowChange> rows) : rows_(rows) {}

  template <typename Cell>
  void Add(GridColumn column, Cell cell) {
    for (const RowChange& row : rows_) column.cells.push_back(ToPrintable(cell(row)));
    if (std::ranges::any_of(column.cells, [](auto& text) { return !text.empty(); }))
      all.push_back(std::move(column));
  }

  void AddGroups(const Grouping& grouping) {
    const auto add = [&](const char* heading, auto cell) {
      Add({.heading = heading, .is_text = true, .priority = 95},
          [&](const RowChange& change) { return cell(change.row); });
    };
    if (grouping.process || grouping.thread)
      add("PID", [](auto& row) { return std::to_string(row.pid); });
    if (grouping.thread)
      add("Thread", [](auto& row) { return fmt::format("{} ({})", row.thread, row.tid); });
    if (grouping.module) add("Module", [](auto& row) { return row.module; });
    if (grouping.shapes)
      add("Input Shapes", [](auto& row) { return row.shapes ? FormatShapes(*row.shapes) : "?"; });
  }

  void AddSorted(Measure measure) {
    const std::vector<GridColumn> columns = ChangeColumns("");
    const FigureUnit unit = UnitOf(measure);
    Add(columns[1], [&](auto& row) { return FormatFigure(row.figures[measure].before, unit); });
    Add(columns[2], [&](auto& row) { return FormatFigure(row.figures[measure].after, unit); });
    Add(columns[3], [&](auto& row) {
      if (row.presence == Presence::kBoth) return FormatChange(row.figures[measure]);
      return std::string(row.presence == Presence::kNew ? "new" : "gone");
    });
  }

  // One in which something changed is the last to give way.
  void AddOther(Measure measure, int priority) {
    bool has_figures = false;
    bool has_change = false;
    for (const RowChange& row : rows_) {
      const FigureChange& change = row.figures[measure];
      for (const Estimate* figure : {&change.before, &change.after})
        has_figures |= figure->is_known && figure->value > 0;
      has_change |= change.is_change();
    }
    if (!has_figures) return;
    Add({.heading = HeadingOfMeasure(measure), .priority = has_change ? priority + 50 : priority},
        [&](auto& row) { return BothIfChanged(row.figures[measure], UnitOf(measure)); });
  }

  std::vector<GridColumn> all;

 private:
  std::span<const RowChange> rows_;
};

Grid LayOutRowChanges(std::span<const RowChange> rows, const Grouping& grouping, Measure sorted_by,
                      bool per_step, size_t width) {
  constexpr std::array<std::pair<Measure, int>, 7> kOthers = {{{Measure::kSelfTime, 40},
                                                               {Measure::kTotalTime, 10},
                                                               {Measure::kSelfGpuTime, 38},
                                                               {Measure::kCount, 35},
                                                               {Measure::kAllocated, 25},
                                                               {Measure::kGpuAllocated, 30},
                                                               {Measure::kLaunches, 5}}};
  RowChangeColumns columns(rows);
  columns.all.push_back(ChangeColumns(HeadingOfMeasure(sorted_by) +
                                      (per_step && !IsOfOneCall(sorted_by) ? " per step" : ""))[0]);
  std::vector<std::vector<std::string>> stacks;
  for (const RowChange& change : rows) {
    columns.all[0].cells.push_back(ToPrintable(change.row.name));
    stacks.push_back(StackLines(change.row, grouping.stack_depth));
  }
  columns.AddGroups(grouping);
  columns.AddSorted(sorted_by);
  for (const auto& [measure, priority] : kOthers) {
    if (measure != sorted_by) columns.AddOther(measure, priority);
  }
  columns.Add({.heading = "Top Line", .is_text = true, .priority = 70}, [](auto& change) {
    return change.row.top_line ? std::string(WithoutFolders(change.row.top_line->Location())) : "";
  });
  return LayOutGrid(std::move(columns.all), width, stacks);
}

std::string FormatRowChanges(const CaptureDiff& diff, const ReportView& view, size_t width) {
  const auto count = static_cast<size_t>(std::ranges::count_if(diff.rows, &RowChange::is_in_steps));
  if (count == 0) return "";
  const std::span<const RowChange> shown(diff.rows.data(), std::min(count, view.rows));
  const Grid grid = LayOutRowChanges(shown, diff.after.costs.capture.report.grouping, view.sort_by,
                                     diff.per_step, width);
  std::string text = '\n' + grid.text;
  if (shown.size() < count) {
    const auto changed =
        std::ranges::count_if(std::span(diff.rows).subspan(shown.size()), &RowChange::is_changed);
    text += Wrap(fmt::format("{}, {} changed (--rows 0 shows all)",
                             FormatCountOf(count - shown.size(), "more row"),
                             changed > 0 ? FormatCount(changed) : "none"),
                 width);
  }
  if (!grid.dropped_headings.empty())
    text += Wrap(fmt::format("Too narrow for: {}", fmt::join(grid.dropped_headings, ", ")), width);
  return text;
}

std::string FormatOutsideChanges(const CaptureDiff& diff, size_t most, size_t width) {
  if (diff.outside.empty()) return "";
  std::vector<GridColumn> columns = ChangeColumns("Outside ops, sampled");
  for (const char* heading : {"Doing", "Top Line", "In"})
    columns.push_back({.heading = heading, .is_text = true, .priority = 50});
  for (const auto& [longest, change] :
       std::span(diff.outside).first(std::min(most, diff.outside.size()))) {
    const LineTime& line = longest.line;
    AddRow(columns, {line.location.empty() ? "(no Python)" : ToPrintable(line.function),
                     FormatFigure(change.before, FigureUnit::kTime),
                     FormatFigure(change.after, FigureUnit::kTime), FormatChange(change),
                     std::string(TitleOf(longest.activity)),
                     ToPrintable(WithoutFolders(line.location)), ToPrintable(line.callee)});
  }
  return '\n' + LayOutGrid(std::move(columns), width).text;
}

std::string FormatFindingChanges(const CaptureDiff& diff, size_t width) {
  std::string text;
  for (const auto& [word, list] :
       {std::pair("New", &FindingChanges::came), std::pair("Gone", &FindingChanges::went),
        std::pair("In both", &FindingChanges::stayed)}) {
    for (const FindingChanges* changes : {&diff.on_memory, &diff.on_time}) {
      for (const Finding& finding : changes->*list) {
        const std::string line = finding.location.empty() ? "" : " Line: " + finding.location;
        text += Wrap(
            ToPrintable(fmt::format("{} ({}): {}.{}", word, finding.kind, finding.summary, line)),
            width, "    ");
      }
    }
  }
  return text.empty() ? text : "\nFindings\n" + text;
}

}  // namespace

std::string FormatDiffText(const CaptureDiff& diff, const ReportView& view, size_t width) {
  std::string text = Wrap(IntroduceCapture("Before:", diff.before, diff.per_step), width) +
                     Wrap(IntroduceCapture("After:", diff.after, diff.per_step), width);
  if (const std::string& label = diff.after.costs.scope.label; !label.empty())
    text += Wrap("Under the label " + ToPrintable(label), width);
  text += FormatTotalChanges(diff, width);
  text += Wrap(diff.has_change() ? "~ is a difference within noise."
                                 : "No figure changed by more than noise.",
               width);
  for (const std::string& warning : diff.warnings)
    text += Wrap("Warning: " + ToPrintable(warning), width);
  return text + FormatRowChanges(diff, view, width) + FormatOutsideChanges(diff, view.rows, width) +
         FormatFindingChanges(diff, width);
}

}  // namespace torchtrace
