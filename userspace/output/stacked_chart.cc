#include "output/stacked_chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "analysis/growth.h"
#include "base/text.h"

namespace torchtrace {
namespace {

constexpr size_t kRows = 12;
constexpr size_t kAxisWidth = 13;
constexpr size_t kMostColumns = 86;

double TotalOf(const ChartPoint& point) {
  return std::accumulate(point.bytes.begin(), point.bytes.end(), 0.0);
}

std::vector<const ChartPoint*> ColumnsOf(const std::vector<ChartPoint>& points, size_t count) {
  const auto span = static_cast<double>(std::max<Nanos>(points.back().time - points[0].time, 1));
  const auto column_at = [&](Nanos time) {
    const double share = static_cast<double>(std::max<Nanos>(time - points[0].time, 0)) / span;
    return std::min(static_cast<size_t>(std::min(share, 1.0) * static_cast<double>(count)),
                    count - 1);
  };
  std::vector<const ChartPoint*> columns(count);
  for (size_t i = 0; i < points.size(); ++i) {
    const size_t last = i + 1 < points.size() ? column_at(points[i + 1].time) : count - 1;
    for (size_t column = column_at(points[i].time); column <= last; ++column) {
      if (columns[column] == nullptr || TotalOf(points[i]) > TotalOf(*columns[column]))
        columns[column] = &points[i];
    }
  }
  return columns;
}

// The layer that fills most of the row, if the row is at least half full.
char LetterAt(const std::vector<ChartLayer>& layers, const ChartPoint* point, double bottom,
              double top) {
  if (point == nullptr || TotalOf(*point) < (bottom + top) / 2) return ' ';
  char letter = ' ';
  double most = 0;
  double below = 0;
  for (size_t i = 0; i < layers.size(); ++i) {
    const double above = below + static_cast<double>(point->bytes[i]);
    const double share = std::min(above, top) - std::max(std::exchange(below, above), bottom);
    if (share <= most) continue;
    most = share;
    letter = layers[i].letter;
  }
  return letter;
}

}  // namespace

std::string FormatStackedChart(const std::vector<ChartLayer>& layers,
                               const std::vector<ChartPoint>& points, size_t width) {
  double top = 0;
  for (const ChartPoint& point : points) top = std::max(top, TotalOf(point));
  if (top == 0) return "";
  const size_t count = std::min(std::max(width, kAxisWidth + 1) - kAxisWidth, kMostColumns);
  const std::vector<const ChartPoint*> columns = ColumnsOf(points, count);
  std::string text;
  for (size_t row = kRows; row > 0; --row) {
    const double height = top * static_cast<double>(row) / kRows;
    const bool is_labelled = row % (kRows / 2) == 0;
    std::string line =
        fmt::format("{:>{}} |", is_labelled ? FormatEstimate(height) : "", kAxisWidth - 2);
    for (const ChartPoint* point : columns)
      line += LetterAt(layers, point, height - top / kRows, height);
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  text += fmt::format("{:>{}} +{}\n", "0", kAxisWidth - 2, std::string(count, '-'));
  const std::string first = FormatDuration(points.front().time);
  const std::string last = FormatDuration(points.back().time);
  if (first.size() + last.size() < count)
    text += fmt::format("{:{}}{}{:>{}}\n", "", kAxisWidth, first, last, count - first.size());
  std::string legend;
  for (size_t i = 0; i < layers.size(); ++i) {
    if (std::any_of(points.begin(), points.end(), [&](auto& point) { return point.bytes[i] > 0; }))
      legend +=
          fmt::format("{}{} {}", legend.empty() ? "" : ", ", layers[i].letter, layers[i].name);
  }
  return text + Wrap(legend, width);
}

}  // namespace torchtrace
