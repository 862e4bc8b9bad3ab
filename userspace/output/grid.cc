#include "output/grid.h"

#include <algorithm>
#include <numeric>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "base/text.h"

namespace torchtrace {
namespace {

constexpr std::string_view kGutter = "  ";
// Text gives way down to this width before a column is dropped.
constexpr size_t kReadableTextWidth = 26;

size_t NaturalWidth(const GridColumn& column) {
  size_t width = DisplayWidth(column.heading);
  for (const std::string& cell : column.cells) width = std::max(width, DisplayWidth(cell));
  return width;
}

size_t TotalWidth(const std::vector<size_t>& widths) {
  return std::accumulate(widths.begin(), widths.end(), (widths.size() - 1) * kGutter.size());
}

// Narrows the widest text columns, to no less than `least`, until the table fits.
std::vector<size_t> FitWidths(const std::vector<GridColumn>& columns, size_t width, size_t least) {
  std::vector<size_t> widths;
  widths.reserve(columns.size());
  for (const GridColumn& column : columns) {
    widths.push_back(column.is_text ? std::min(NaturalWidth(column), width) : NaturalWidth(column));
  }
  while (TotalWidth(widths) > width) {
    size_t* widest = nullptr;
    for (size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].is_text && widths[i] > (widest != nullptr ? *widest : least)) {
        widest = &widths[i];
      }
    }
    if (widest == nullptr) break;
    --*widest;
  }
  return widths;
}

std::string Line(const std::vector<GridColumn>& columns, const std::vector<size_t>& widths,
                 absl::FunctionRef<std::string(size_t column)> cell_of) {
  std::string line;
  for (size_t i = 0; i < columns.size(); ++i) {
    const std::string cell = Shorten(cell_of(i), widths[i]);
    const std::string padding(widths[i] - DisplayWidth(cell), ' ');
    if (i > 0) line += kGutter;
    line += columns[i].is_text ? cell + padding : padding + cell;
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return line + '\n';
}

}  // namespace

void AddRow(std::vector<GridColumn>& columns, std::vector<std::string> cells) {
  for (size_t i = 0; i < columns.size(); ++i) columns[i].cells.push_back(std::move(cells.at(i)));
}

Grid LayOutGrid(std::vector<GridColumn> columns, size_t width,
                const std::vector<std::vector<std::string>>& details) {
  constexpr std::string_view kIndent = "    ";
  Grid grid;
  while (columns.size() > 2 && TotalWidth(FitWidths(columns, width, kReadableTextWidth)) > width) {
    const auto least = std::min_element(
        columns.begin(), columns.end(),
        [](const GridColumn& a, const GridColumn& b) { return a.priority < b.priority; });
    grid.dropped_headings.push_back(least->heading);
    columns.erase(least);
  }
  const std::vector<size_t> widths = FitWidths(columns, width, 1);
  const std::string rule =
      Line(columns, widths, [&](size_t i) { return std::string(widths[i], '-'); });
  grid.text = rule + Line(columns, widths, [&](size_t i) { return columns[i].heading; }) + rule;
  for (size_t row = 0; row < columns[0].cells.size(); ++row) {
    grid.text += Line(columns, widths, [&](size_t i) { return columns[i].cells[row]; });
    for (size_t i = 0; row < details.size() && i < details[row].size(); ++i) {
      grid.text.append(kIndent).append(Shorten(details[row][i], width - kIndent.size())) += '\n';
    }
  }
  grid.text += rule;
  return grid;
}

}  // namespace torchtrace
