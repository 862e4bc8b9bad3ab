// Lays out a table of text within a width.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace torchtrace {

struct GridColumn {
  std::string heading;
  std::vector<std::string> cells;  // Printable text.
  // Text is set left and may be shortened. Figures are set right, and never are.
  bool is_text = false;
  // Where room is short, the column with the lowest goes first.
  int priority = 0;
};

// Gives each column its cell.
void AddRow(std::vector<GridColumn>& columns, std::vector<std::string> cells);

struct Grid {
  std::string text;
  std::vector<std::string> dropped_headings;
};

// `details`, if given, are lines of printable text to go under each row.
Grid LayOutGrid(std::vector<GridColumn> columns, size_t width,
                const std::vector<std::vector<std::string>>& details = {});

}  // namespace torchtrace
