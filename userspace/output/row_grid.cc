#include "output/row_grid.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <set>

#include "absl/functional/function_ref.h"
#include "base/text.h"
#include "base/units.h"
#include "output/tensor_text.h"

namespace torchtrace {
namespace {

constexpr int kEssential = 100;

class Columns {
 public:
  using Cell = absl::FunctionRef<std::string(const OpRow&)>;

  Columns(const std::vector<OpRow>& rows, Measure sorted_by) : rows_(rows), sorted_by_(sorted_by) {}

  void Figures(const char* heading, std::optional<Measure> measure, int priority, Cell cell) {
    GridColumn& column = all.emplace_back(
        GridColumn{.heading = heading, .priority = measure == sorted_by_ ? kEssential : priority});
    for (const OpRow& row : rows_) column.cells.push_back(ToPrintable(cell(row)));
  }
  // For what samples cannot tell.
  void Counted(const char* heading, std::optional<Measure> measure, int priority, Cell cell) {
    Figures(heading, measure, priority,
            [&](const OpRow& row) { return row.is_sampled ? "" : cell(row); });
    DropLastIfEmpty();
  }
  void Text(const char* heading, int priority, Cell cell) {
    Figures(heading, {}, priority, cell);
    all.back().is_text = true;
  }
  void DropLastIfEmpty() {
    const std::vector<std::string>& cells = all.back().cells;
    if (std::all_of(cells.begin(), cells.end(), [](auto& cell) { return cell.empty(); }))
      all.pop_back();
  }

  std::vector<GridColumn> all;

 private:
  const std::vector<OpRow>& rows_;
  Measure sorted_by_;
};

std::string TopLineOf(const OpRow& row) {
  return row.top_line ? std::string(WithoutFolders(row.top_line->Location())) : "";
}

std::string DistinctDtypes(const OpRow& row) {
  std::set<std::string> dtypes(row.dtypes.begin(), row.dtypes.end());
  dtypes.erase("");
  return fmt::to_string(fmt::join(dtypes, ", "));
}

std::string GigaflopsPerSecond(const OpRow& row) {
  return row.FlopsPerSecond() > 0 ? fmt::format("{:.2f}", row.FlopsPerSecond() / 1e9) : "";
}

void AddGpuTimes(Columns& columns, Nanos self_total) {
  columns.Figures("Self CUDA", Measure::kSelfGpuTime, 92,
                  [](auto& row) { return FormatDuration(row.self.gpu.time); });
  columns.Figures("Self CUDA %", {}, 62,
                  [&](auto& row) { return FormatShare(row.self.gpu.time, self_total); });
  columns.Figures("CUDA total", Measure::kTotalGpuTime, 52,
                  [](auto& row) { return FormatDuration(row.total.gpu.time); });
  columns.Figures("CUDA time avg", Measure::kAverageGpuTime, 32,
                  [](auto& row) { return FormatDuration(row.AverageGpuTime()); });
}

// With no kernel times, launches and waits are the most that shows of the GPU's work.
void AddGpuMeasures(Columns& columns, bool has_times) {
  columns.Figures("CUDA Mem", Measure::kGpuAllocated, 72,
                  [](auto& row) { return FormatBytes(row.total.gpu.allocated_bytes); });
  columns.Figures("Self CUDA Mem", Measure::kSelfGpuAllocated, 22,
                  [](auto& row) { return FormatBytes(row.self.gpu.allocated_bytes); });
  columns.Figures("CUDA Freed", Measure::kGpuFreed, 12,
                  [](auto& row) { return FormatBytes(row.total.gpu.freed_bytes); });
  columns.Figures("Launches", Measure::kLaunches, has_times ? 14 : 74,
                  [](auto& row) { return std::to_string(row.total.gpu.launches); });
  columns.Figures("GPU Wait", Measure::kGpuWait, has_times ? 16 : 76,
                  [](auto& row) { return FormatDuration(row.total.gpu.wait); });
}

void AddMeasures(Columns& columns, Measure sorted_by, const Usage& sum) {
  const Nanos self_total = sum.time;
  const bool uses_gpu = sum.gpu != GpuUsage{};
  columns.Figures("Self CPU %", {}, uses_gpu ? 42 : 60,
                  [&](auto& row) { return FormatShare(row.self.time, self_total); });
  columns.Figures("Self CPU", Measure::kSelfTime, 90,
                  [](auto& row) { return FormatDuration(row.self.time); });
  columns.Figures("CPU total %", {}, 10,
                  [&](auto& row) { return FormatShare(row.total.time, self_total); });
  columns.Figures("CPU total", Measure::kTotalTime, 50,
                  [](auto& row) { return FormatDuration(row.total.time); });
  columns.Counted("CPU time avg", Measure::kAverageTime, 30,
                  [](auto& row) { return FormatDuration(row.AverageTime()); });
  columns.Figures("Pool CPU", {}, 35,
                  [](auto& row) { return row.pool_time > 0 ? FormatDuration(row.pool_time) : ""; });
  columns.DropLastIfEmpty();
  if (sum.gpu.time > 0) AddGpuTimes(columns, sum.gpu.time);
  columns.Counted("CPU Mem", Measure::kAllocated, uses_gpu ? 8 : 70,
                  [](auto& row) { return FormatBytes(row.total.allocated_bytes); });
  columns.Counted("Self CPU Mem", Measure::kSelfAllocated, uses_gpu ? 4 : 20,
                  [](auto& row) { return FormatBytes(row.self.allocated_bytes); });
  columns.Counted("CPU Freed", Measure::kFreed, uses_gpu ? 6 : 40,
                  [](auto& row) { return FormatBytes(row.total.freed_bytes); });
  if (sorted_by == Measure::kSelfFreed) {
    columns.Figures("Self CPU Freed", sorted_by, 0,
                    [](auto& row) { return FormatBytes(row.self.freed_bytes); });
  }
  if (uses_gpu) AddGpuMeasures(columns, sum.gpu.time > 0);
  columns.Counted("# of Calls", Measure::kCount, 80,
                  [](auto& row) { return std::to_string(row.count); });
}

}  // namespace

std::vector<std::string> StackLines(const OpRow& row, size_t depth) {
  const SourceLine* blamed = UserLine(row.stack);
  std::vector<std::string> lines;
  for (const SourceLine& line : row.stack) {
    if (depth != kWholeStack || !line.in_library || &line == blamed)
      lines.push_back(ToPrintable(line.Frame()));
  }
  return lines;
}

Grid LayOutRows(const std::vector<OpRow>& rows, const Grouping& grouping, Measure sorted_by,
                const Usage& self_total, size_t width) {
  constexpr int kGrouped = 95;
  Columns columns(rows, sorted_by);
  columns.Text("Name", kEssential, [](auto& row) { return row.name; });
  if (grouping.process || grouping.thread)
    columns.Figures("PID", {}, grouping.process ? kGrouped : 45,
                    [](auto& row) { return std::to_string(row.pid); });
  if (grouping.thread)
    columns.Text("Thread", kGrouped,
                 [](auto& row) { return fmt::format("{} ({})", row.thread, row.tid); });
  if (grouping.module) columns.Text("Module", kGrouped, [](auto& row) { return row.module; });
  AddMeasures(columns, sorted_by, self_total);
  if (grouping.shapes) {
    columns.Figures("GFLOP/s", {}, 75, GigaflopsPerSecond);
    columns.DropLastIfEmpty();
    columns.Text("Input Shapes", kGrouped,
                 [](auto& row) { return row.shapes ? FormatShapes(*row.shapes) : "?"; });
    columns.Text("Dtypes", 45, DistinctDtypes);
  }
  columns.Text("Top Line", 55, TopLineOf);
  columns.DropLastIfEmpty();

  std::vector<std::vector<std::string>> stacks;
  stacks.reserve(rows.size());
  for (const OpRow& row : rows) stacks.push_back(StackLines(row, grouping.stack_depth));
  return LayOutGrid(std::move(columns.all), width, stacks);
}

}  // namespace torchtrace
