#include "base/ranges.h"

#include <algorithm>

namespace torchtrace {

void RangeSet::Add(Range range) {
  if (range.end <= range.start) return;
  auto next = starts_by_end_.lower_bound(range.start);
  while (next != starts_by_end_.end() && next->second <= range.end) {
    range = {std::min(range.start, next->second), std::max(range.end, next->first)};
    next = starts_by_end_.erase(next);
  }
  starts_by_end_.emplace_hint(next, range.end, range.start);
}

std::optional<Range> RangeSet::AtOrAfter(uint64_t address) const {
  const auto found = starts_by_end_.upper_bound(address);
  if (found == starts_by_end_.end()) return std::nullopt;
  return Range{found->second, found->first};
}

bool RangeSet::Contains(uint64_t address) const { return Overlaps({address, address + 1}); }

bool RangeSet::Overlaps(Range range) const {
  const std::optional<Range> next = AtOrAfter(range.start);
  return next && next->start < range.end;
}

std::vector<Range> RangeSet::Inside(Range range) const {
  std::vector<Range> parts;
  if (range.end <= range.start) return parts;
  for (auto next = starts_by_end_.upper_bound(range.start);
       next != starts_by_end_.end() && next->second < range.end; ++next) {
    parts.push_back({std::max(range.start, next->second), std::min(range.end, next->first)});
  }
  return parts;
}

std::vector<Range> RangeSet::Outside(Range range) const {
  std::vector<Range> parts;
  for (const Range inside : Inside(range)) {
    if (inside.start > range.start) parts.push_back({range.start, inside.start});
    range.start = inside.end;
  }
  if (range.start < range.end) parts.push_back(range);
  return parts;
}

}  // namespace torchtrace
