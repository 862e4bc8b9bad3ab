// Time by key and by when it went, in bounded memory, so that any stretch of it can be summed
// later.
#pragma once

#include <cstdint>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "base/units.h"

namespace torchtrace {

struct TimeSpan {
  Nanos begin = 0;
  Nanos end = 0;

  Nanos length() const { return end - begin; }
};

class SlicedTimes {
 public:
  // `time` is spread evenly over `when`.
  void Add(uint32_t key, TimeSpan when, Nanos time);

  bool empty() const { return slices_.empty(); }
  TimeSpan span() const { return span_; }
  // A slice that `within` cuts counts in proportion.
  std::map<uint32_t, Nanos> Sum(TimeSpan within) const;

 private:
  void Widen();

  TimeSpan span_;
  Nanos width_ = 16 * kMillisecond;  // It doubles as the span grows.
  std::map<int64_t, absl::flat_hash_map<uint32_t, Nanos>> slices_;
};

}  // namespace torchtrace
