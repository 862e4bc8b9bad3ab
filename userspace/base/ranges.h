// Ranges of addresses.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/btree_map.h"

namespace torchtrace {

inline uint64_t AlignDown(uint64_t address, uint64_t unit) { return address - address % unit; }
inline uint64_t AlignUp(uint64_t address, uint64_t unit) {
  return AlignDown(address + unit - 1, unit);
}

struct Range {
  uint64_t start = 0;
  uint64_t end = 0;

  uint64_t size() const { return end - start; }
  bool Contains(uint64_t address) const { return address >= start && address < end; }
  bool Contains(Range other) const { return other.start >= start && other.end <= end; }
  bool operator==(const Range&) const = default;
};

// A set of addresses, as ranges that neither overlap nor touch.
class RangeSet {
 public:
  void Add(Range range);

  // The range that holds `address`, or else the first after it.
  std::optional<Range> AtOrAfter(uint64_t address) const;
  bool Contains(uint64_t address) const;
  bool Overlaps(Range range) const;

  // The parts of `range` that are in the set, and those that are not.
  std::vector<Range> Inside(Range range) const;
  std::vector<Range> Outside(Range range) const;

  std::vector<Range> List() const { return Inside({0, UINT64_MAX}); }
  size_t count() const { return starts_by_end_.size(); }

 private:
  absl::btree_map<uint64_t, uint64_t> starts_by_end_;
};

}  // namespace torchtrace
