// Two captures side by side, for programs. docs/diff.md defines the fields.
#pragma once

#include <optional>
#include <string>

#include "analysis/regression_gate.h"

namespace torchtrace {

std::string FormatDiffJson(const CaptureDiff& diff, size_t rows,
                           const std::optional<GateResult>& gate);

}  // namespace torchtrace
