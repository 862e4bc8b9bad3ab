// The keys by which `top` sorts.
#pragma once

#include <array>
#include <string_view>

#include "base/status.h"

namespace torchtrace {

enum class TopOrder { kTotal, kGrowth, kTimeLeft, kAnonymous, kShared, kFiles, kSwap, kName };

inline constexpr std::array<std::string_view, 8> kTopOrderNames = {
    "total", "growth", "time_left", "anonymous", "shared", "files", "swap", "name"};

absl::StatusOr<TopOrder> ParseTopOrder(std::string_view name);

}  // namespace torchtrace
