#include "analysis/sliced_times.h"

#include <algorithm>
#include <utility>

#include "base/saturating.h"

namespace torchtrace {
namespace {

constexpr int64_t kMostSlices = 64;

// The part of `whole` that lies in `other`.
double PartWithin(TimeSpan whole, TimeSpan other) {
  const Nanos overlap = std::min(whole.end, other.end) - std::max(whole.begin, other.begin);
  return overlap > 0 ? static_cast<double>(overlap) / static_cast<double>(whole.length()) : 0;
}

}  // namespace

void SlicedTimes::Add(uint32_t key, TimeSpan when, Nanos time) {
  when.begin = std::max<Nanos>(when.begin, 0);
  if (time <= 0 || when.length() <= 0) return;
  span_ =
      empty() ? when : TimeSpan{std::min(span_.begin, when.begin), std::max(span_.end, when.end)};
  while (span_.length() / width_ >= kMostSlices) Widen();
  for (int64_t slice = when.begin / width_; slice * width_ < when.end; ++slice) {
    Nanos& sum = slices_[slice][key];
    sum =
        SaturatingAdd(sum, Scaled(time, PartWithin(when, {slice * width_, (slice + 1) * width_})));
  }
}

void SlicedTimes::Widen() {
  width_ *= 2;
  for (const auto& [slice, times] : std::exchange(slices_, {})) {
    auto& wider = slices_[slice / 2];
    for (const auto& [key, time] : times) wider[key] = SaturatingAdd(wider[key], time);
  }
}

std::map<uint32_t, Nanos> SlicedTimes::Sum(TimeSpan within) const {
  std::map<uint32_t, Nanos> sums;
  for (const auto& [slice, times] : slices_) {
    const double part = PartWithin(
        {std::max(slice * width_, span_.begin), std::min((slice + 1) * width_, span_.end)}, within);
    if (part == 0) continue;
    for (const auto& [key, time] : times) sums[key] = SaturatingAdd(sums[key], Scaled(time, part));
  }
  return sums;
}

}  // namespace torchtrace
