// `top` as text.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "output/top_rows.h"

namespace torchtrace {

std::string FormatTopSummary(const MachineUsage& usage, size_t width);

// A rule, the headings, a rule, a line for each row, and a rule.
std::string FormatTopTable(std::span<const TopRow> rows, TopOrder order, size_t width);

// Where to learn more of a PyTorch process: `chosen` if it is one, or else the largest. Empty if
// there is none.
std::string SnapshotHint(const MachineUsage& usage, const ProcessUsage* chosen = nullptr);

// All of the above, with every row open.
std::string FormatTopText(const MachineUsage& usage, TopOrder order, size_t width);

}  // namespace torchtrace
