#include "analysis/moment_sample.h"

#include <algorithm>
#include <utility>

namespace torchtrace {

void MomentSample::Run::Merge(const Run& later) {
  if (later.highest.bytes > highest.bytes) highest = later.highest;
  if (std::pair(!later.lowest.exact, later.lowest.bytes) < std::pair(!lowest.exact, lowest.bytes))
    lowest = later.lowest;
  if (later.longest_time <= longest_time) return;
  longest = later.longest;
  longest_time = later.longest_time;
}

void MomentSample::Add(Moment moment) {
  if (count_ == 0) {
    first_ = moment;
  } else {
    moment.time = std::max(moment.time, last_.time);  // Between threads it may step back.
    runs_.back().Merge({last_, last_, last_, moment.time - last_.time});
  }
  if (count_ == 2 * most_runs_ * run_length_) {
    for (size_t i = 0; i < most_runs_; ++i) {
      runs_[i] = runs_[2 * i];
      runs_[i].Merge(runs_[2 * i + 1]);
    }
    runs_.resize(most_runs_);
    run_length_ *= 2;
  }
  if (count_++ % run_length_ == 0) runs_.push_back({moment, moment, moment});
  runs_.back().Merge({moment, moment, moment});
  last_ = moment;
  if (moment.change > 0) last_birth_ = moment;
  if (moment.refused_bytes > 0) {
    last_refusal_ = moment;
    ++refusals_;
  }
  most_reserved_ = std::max(most_reserved_, moment.reserved_bytes);
  all_exact_ &= moment.exact;
}

std::vector<Moment> MomentSample::Moments() const {
  if (count_ == 0) return {};
  std::vector<Moment> moments = {first_, last_, last_birth_.value_or(last_),
                                 last_refusal_.value_or(last_)};
  for (const Run& run : runs_)
    moments.insert(moments.end(), {run.highest, run.lowest, run.longest});
  std::sort(moments.begin(), moments.end(),
            [](const Moment& a, const Moment& b) { return a.tick < b.tick; });
  const auto same = [](const Moment& a, const Moment& b) { return a.tick == b.tick; };
  moments.erase(std::unique(moments.begin(), moments.end(), same), moments.end());
  return moments;
}

}  // namespace torchtrace
