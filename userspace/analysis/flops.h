#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "capture/records.h"

namespace torchtrace {

// Two for each multiply-add of a matrix product or convolution, as torch.profiler counts. 0 for any
// other op, and for arguments that do not fit the op.
uint64_t CountFlops(std::string_view op, std::span<const Argument> arguments);

}  // namespace torchtrace
