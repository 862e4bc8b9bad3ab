#include "output/time_output.h"

#include <fmt/format.h>
#include <algorithm>
#include <cmath>
#include <map>
#include "base/text.h"
#include "output/grid.h"
#include "output/tensor_text.h"

namespace torchtrace {
namespace {

struct Bar {
  std::string name;
  Nanos time = 0;
  ActivityTimes times;
};

// A pool is one row, and a thread that only sleeps has none.
std::vector<Bar> ThreadBars(const TimeReport& report, size_t& left_out) {
  constexpr size_t kMostThreads = 8;
  const bool has_several = std::any_of(report.threads.begin(), report.threads.end(),
                                       [&](auto& row) { return row.pid != report.threads[0].pid; });
  const auto of = [&](uint32_t pid) { return has_several ? fmt::format(" of PID {}", pid) : ""; };
  std::vector<Bar> bars;
  std::map<uint32_t, std::pair<size_t, ActivityTimes>> pools;
  for (const ThreadRow& row : report.threads) {
    const Nanos total = row.times.total();
    if (row.is_in_pool) {
      ++pools[row.pid].first;
      pools[row.pid].second.Add(row.times);
    } else if (bars.size() < kMostThreads &&
               (row.is_working || total - row.times[Activity::kBlocked] > total / 100)) {
      bars.push_back({row.name + of(row.pid), total, row.times});
    } else {
      ++left_out;
    }
  }
  for (const auto& [pid, pool] : pools) {
    if (bars.size() >= 2 * kMostThreads) {
      left_out += pool.first;
    } else {
      bars.push_back(
          {FormatCountOf(pool.first, "pool thread") + of(pid), pool.second.total(), pool.second});
    }
  }
  return bars;
}

std::string FormatBars(const std::vector<Bar>& bars, size_t width) {
  std::vector<GridColumn> columns = {
      {.heading = "Wall time, sampled", .is_text = true, .priority = 200},
      {.heading = "Time", .priority = 5}};
  for (const Bar& bar : bars) AddRow(columns, {ToPrintable(bar.name), FormatDuration(bar.time)});
  for (size_t i = 0; i < kActivityCount; ++i) {
    const auto activity = static_cast<Activity>(i);
    GridColumn column{.heading = std::string(TitleOf(activity))};
    for (const Bar& bar : bars) {
      const double percent = 100 * static_cast<double>(bar.times[activity]) /
                             static_cast<double>(std::max<Nanos>(bar.times.total(), 1));
      column.priority = std::max(column.priority, static_cast<int>(std::lround(percent)));
      column.cells.push_back(percent >= 0.5 ? fmt::format("{:.0f}%", percent) : "");
    }
    if (column.priority > 0) columns.push_back(std::move(column));
  }
  return LayOutGrid(std::move(columns), width).text;
}

std::string FormatOutsideOps(const TimeReport& report, size_t width) {
  constexpr size_t kMostLines = 5;
  std::vector<GridColumn> columns = {
      {.heading = "Outside ops, at", .is_text = true, .priority = 100},
      {.heading = "Time", .priority = 50},
      {.heading = "Share", .priority = 90},
      {.heading = "Doing", .is_text = true, .priority = 40},
      {.heading = "In", .is_text = true, .priority = 80},
      {.heading = "Label", .is_text = true, .priority = 30}};
  bool has_labels = false;
  for (const auto& [line, activity] : report.outside_ops) {
    if (columns[0].cells.size() == kMostLines || line.time < report.working_time / 50) break;
    has_labels |= !line.label.empty();
    AddRow(columns,
           {line.location.empty() ? "(no Python)" : ToPrintable(WithoutFolders(line.location)),
            FormatDuration(line.time), FormatShare(line.time, report.working_time),
            std::string(TitleOf(activity)), ToPrintable(line.callee), ToPrintable(line.label)});
  }
  if (!has_labels) columns.pop_back();
  return columns[0].cells.empty() ? "" : '\n' + LayOutGrid(std::move(columns), width).text;
}

void WriteActivities(JsonWriter& json, const ActivityTimes& times) {
  json.Member("wall_ns", times.total());
  for (size_t i = 0; i < kActivityCount; ++i) {
    const auto activity = static_cast<Activity>(i);
    json.Member(fmt::format("{}_ns", KeyOf(activity)), times[activity]);
  }
}

void WriteStep(JsonWriter& json, const StepRow& row) {
  json.Member("step", row.step.number);
  WriteActivities(json, row.times);
}

}  // namespace

std::string FormatTimeText(const TimeReport& report, size_t width) {
  size_t left_out = 0;
  std::vector<Bar> bars = ThreadBars(report, left_out);
  if (bars.empty()) return "";
  if (report.mean_step)
    bars.push_back({"The mean step", report.mean_step->total(), *report.mean_step});
  if (const std::optional<StepRow>& slowest = report.slowest_step) {
    bars.push_back({fmt::format("The slowest step ({})", slowest->step.number),
                    slowest->step.duration(), slowest->times});
  }
  std::string text = '\n' + FormatBars(bars, width);
  if (left_out > 0)
    text += Wrap(FormatCountOf(left_out, "more thread") + " (--json lists all)", width);
  return text + FormatOutsideOps(report, width);
}

void WriteTime(JsonWriter& json, const TimeReport& report, size_t rows) {
  json.Key("time").Object([&] {
    json.Key("threads").Objects(report.threads, [&](const ThreadRow& row) {
      json.Member("pid", row.pid);
      json.Member("tid", row.tid);
      json.Member("name", row.name);
      json.Member("in_pool", row.is_in_pool);
      json.Member("context_switches", row.switches);
      WriteActivities(json, row.times);
    });
    json.Key("steps").Objects(report.steps, [&](const StepRow& row) { WriteStep(json, row); });
    if (report.mean_step)
      json.Key("mean_step").Object([&] { WriteActivities(json, *report.mean_step); });
    if (report.slowest_step)
      json.Key("slowest_step").Object([&] { WriteStep(json, *report.slowest_step); });
    json.Key("outside_ops")
        .Objects(
            report.outside_ops,
            [&](const OutsideRow& row) {
              json.Member("location", row.line.location);
              json.Member("function", row.line.function);
              json.Member("activity", KeyOf(row.activity));
              json.Member("callee", row.line.callee);
              json.Member("label", row.line.label);
              json.Member("wall_ns", row.line.time);
            },
            rows);
  });
}

}  // namespace torchtrace
