// `top` as one line of JSON.
#pragma once

#include <string>

#include "output/top_rows.h"

namespace torchtrace {

// Cgroups and processes are flat lists, in the order of the table's rows.
std::string FormatTopJson(const MachineUsage& usage, TopOrder order);

}  // namespace torchtrace
