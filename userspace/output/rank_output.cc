#include "output/rank_output.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <set>

#include "base/text.h"
#include "output/grid.h"
#include "output/report_view.h"

namespace torchtrace {
namespace {

using ShownRanks = std::vector<const RankRow*>;

// Of many, those that wait least, and one that waits most to set them against.
ShownRanks ChooseRanks(const RankReport& ranks, size_t rows) {
  constexpr size_t kMostRanks = 16;
  ShownRanks shown;
  for (const RankRow& row : ranks.rows) shown.push_back(&row);
  if (rows == kUnlimited || shown.size() <= kMostRanks) return shown;
  std::ranges::stable_sort(shown, {}, [&](const RankRow* row) {
    return std::pair(!row->is_compared, ranks.WaitingShare(*row));
  });
  const auto compared = std::ranges::count(shown, true, &RankRow::is_compared);
  if (compared > std::ptrdiff_t{kMostRanks}) shown[kMostRanks - 1] = shown[compared - 1];
  shown.resize(kMostRanks);
  std::ranges::sort(shown);
  return shown;
}

std::string ClockOf(const RankRow& row) {
  if (row.alignment == Alignment::kNone) return "?";
  if (row.alignment == Alignment::kSameCapture) return "";
  const double seconds = std::round(static_cast<double>(row.clock_error) / kSecond * 100) / 100;
  return fmt::format("{}{:+.2f}s", row.alignment == Alignment::kSteps ? "~" : "", seconds + 0.0);
}

std::string FormatRankGrid(const ShownRanks& shown, size_t width) {
  std::vector<GridColumn> columns = {{.heading = "Rank", .priority = 300},
                                     {.heading = "Host", .is_text = true, .priority = 30},
                                     {.heading = "PID", .priority = 20},
                                     {.heading = "Steps", .priority = 4},
                                     {.heading = "Mean step", .priority = 150}};
  GridColumn clocks{.heading = "Clock", .priority = 10};
  for (const RankRow* row : shown) {
    AddRow(columns,
           {std::to_string(row->rank), ToPrintable(row->profile.host),
            std::to_string(row->profile.process.pid), FormatCount(row->profile.step_summary.count),
            row->mean_step > 0 ? FormatDuration(row->mean_step) : ""});
    clocks.cells.push_back(ClockOf(*row));
  }
  const auto add_shares = [&](std::string_view heading, int priority, auto time_of) {
    GridColumn column{.heading = std::string(heading), .priority = priority};
    for (const RankRow* row : shown) {
      const double percent = 100 * std::min(row->ShareOf(time_of(*row)), 100.0);
      column.priority = std::max(column.priority, static_cast<int>(std::lround(percent)));
      column.cells.push_back(percent >= 0.5 || priority > 0 ? fmt::format("{:.0f}%", percent) : "");
    }
    if (column.priority > 0) columns.push_back(std::move(column));
  };
  add_shares("Collectives", 200, std::mem_fn(&RankRow::in_collectives));
  add_shares("GPU Wait", 0, std::mem_fn(&RankRow::gpu_wait));
  for (size_t i = 0; i < kActivityCount; ++i) {
    const auto activity = static_cast<Activity>(i);
    add_shares(TitleOf(activity), 0, [&](const RankRow& row) { return row.own[activity]; });
  }
  add_shares("GPU Compute", 0, std::mem_fn(&RankRow::kernels));
  add_shares("GPU Collectives", 0, std::mem_fn(&RankRow::collective_kernels));
  if (std::ranges::any_of(clocks.cells, [](const std::string& cell) { return !cell.empty(); }))
    columns.push_back(std::move(clocks));
  return LayOutGrid(std::move(columns), width).text;
}

}  // namespace

std::string FormatRankText(const RankReport& ranks, size_t rows, size_t width) {
  if (ranks.world_size < 2) return "";
  const ShownRanks shown = ChooseRanks(ranks, rows);
  std::string text = '\n' + FormatRankGrid(shown, width);
  if (shown.size() < ranks.rows.size()) {
    text +=
        Wrap(FormatCountOf(ranks.rows.size() - shown.size(), "more rank") + " (--rows 0 shows all)",
             width);
  }
  std::set<uint32_t> numbers;
  for (const RankRow& row : ranks.rows) numbers.insert(row.rank);
  text += Wrap(fmt::format("Ranks: {} of {}. Shares are sampled, over {}",
                           FormatCount(numbers.size()), FormatCount(ranks.world_size),
                           ranks.common_time ? fmt::format("the {} that they have in common",
                                                           FormatDuration(*ranks.common_time))
                                             : "each rank's own time"),
               width);
  if (numbers.size() < ranks.world_size)
    text += Wrap("The slowest may be a rank that is not here", width);
  if (ranks.is_numbered_by_order) {
    text +=
        Wrap("Their environments give no ranks, so they are numbered by machine and by PID", width);
  }
  return text;
}

void WriteRanks(JsonWriter& json, const RankReport& ranks) {
  constexpr std::array kAlignments = {"none", "same_capture", "collectives", "steps"};
  if (ranks.rows.empty()) return;
  json.Member("world_size", ranks.world_size);
  json.Key("ranks").Objects(ranks.rows, [&](const RankRow& row) {
    json.Member("rank", row.rank);
    json.Member("numbered_by", ranks.is_numbered_by_order ? "order" : "environment");
    json.Member("host", row.profile.host);
    json.Member("pid", row.profile.process.pid);
    json.Member("file", row.profile.file);
    json.Member("compared", row.is_compared);
    json.Member("aligned_by", kAlignments.at(static_cast<size_t>(row.alignment)));
    if (row.alignment != Alignment::kNone) {
      json.Member("clock_error_ns", row.clock_error);
      json.Member("first_step", row.step_shift);
    }
    json.Member("steps", row.profile.step_summary.count);
    json.Member("mean_step_ns", row.mean_step);
    json.Member("wall_ns", row.wall);
    json.Member("collective_ns", row.in_collectives);
    json.Member("gpu_wait_ns", row.gpu_wait);
    for (size_t i = 0; i < kActivityCount; ++i) {
      const auto activity = static_cast<Activity>(i);
      json.Member(fmt::format("{}_ns", KeyOf(activity)), row.own[activity]);
    }
    json.Member("gpu_compute_ns", row.kernels);
    json.Member("gpu_collective_ns", row.collective_kernels);
  });
}

}  // namespace torchtrace
