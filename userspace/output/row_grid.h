// Rows in torch.profiler's columns.
#pragma once

#include <string>
#include <vector>

#include "analysis/row_table.h"
#include "analysis/sort_key.h"
#include "output/grid.h"

namespace torchtrace {

// A whole stack is mostly PyTorch's own plumbing, so of that only the user's frames are shown.
std::vector<std::string> StackLines(const OpRow& row, size_t depth);

// Percentages are of `self_total`.
Grid LayOutRows(const std::vector<OpRow>& rows, const Grouping& grouping, Measure sorted_by,
                const Usage& self_total, size_t width);

}  // namespace torchtrace
