// Which of a report's rows to show, and in what order.
#pragma once

#include <cstddef>
#include <limits>
#include <vector>

#include "analysis/report.h"
#include "analysis/sort_key.h"

namespace torchtrace {

inline constexpr size_t kUnlimited = std::numeric_limits<size_t>::max();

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
