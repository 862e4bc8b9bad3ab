// Which of a report's rows to show, and in what order.
#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <vector>

#include "analysis/report.h"
#include "analysis/sort_key.h"

namespace torchtrace {

inline constexpr size_t kUnlimited = std::numeric_limits<size_t>::max();

// For --rows, where 0 is all. JSON has all by default.
inline size_t RowLimit(std::optional<size_t> asked, bool json, size_t table_default) {
  const size_t rows = asked.value_or(json ? 0 : table_default);
  return rows == 0 ? kUnlimited : rows;
}

struct ReportView {
  Measure sort_by = Measure::kSelfTime;
  size_t rows = kUnlimited;

  std::vector<OpRow> Select(std::vector<OpRow> all) const {
    SortRows(all, sort_by);
    if (all.size() > rows) all.resize(rows);
    return all;
  }
};

}  // namespace torchtrace
