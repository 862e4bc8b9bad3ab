// What the report's page shows, as JSON. html/types.d.ts defines the fields.
#pragma once

#include <cstddef>
#include <string>

#include "analysis/dossier.h"

namespace torchtrace {

inline constexpr size_t kMostPageFrames = 8000;  // In each flame graph.
inline constexpr size_t kMostDetailRows = 20;    // In each list under an op.

std::string FormatPageData(const Dossier& dossier, Metric first_metric);

}  // namespace torchtrace
