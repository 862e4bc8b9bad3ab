#include "output/top_order.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace torchtrace {

absl::StatusOr<TopOrder> ParseTopOrder(std::string_view name) {
  const auto* found = std::ranges::find(kTopOrderNames, name);
  if (found != kTopOrderNames.end()) return static_cast<TopOrder>(found - kTopOrderNames.begin());
  return Problem(absl::StatusCode::kInvalidArgument, fmt::format("'{}' is not a sort key", name),
                 fmt::format("Give one of {}.", fmt::join(kTopOrderNames, ", ")));
}

}  // namespace torchtrace
