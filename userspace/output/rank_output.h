// A job's ranks side by side, as text and as JSON.
#pragma once

#include <cstddef>
#include <string>

#include "analysis/rank_report.h"
#include "output/json_writer.h"

namespace torchtrace {

// Empty for a job of one rank, or of none.
std::string FormatRankText(const RankReport& ranks, size_t rows, size_t width);

void WriteRanks(JsonWriter& json, const RankReport& ranks);

}  // namespace torchtrace
