#include "analysis/call_sums.h"

#include <cmath>

namespace torchtrace {
namespace {

// Samples tell a long time well, and a short one badly.
double FactorFromSamples(double traced, double sampled, double usual_factor) {
  constexpr double kFewSamples = 30.0 * kMillisecond;
  if (traced <= 0) return usual_factor;
  const double usual = traced * (usual_factor - 1);
  const double trust = (sampled + usual) / (sampled + usual + kFewSamples);
  return 1 + (trust * sampled + (1 - trust) * usual) / traced;
}

}  // namespace

Usage ScaledUsage(const Usage& usage, double calls, double time) {
  const GpuUsage& gpu = usage.gpu;
  return {Scaled(usage.time, time),
          Scaled(usage.allocated_bytes, calls),
          Scaled(usage.freed_bytes, calls),
          Scaled(usage.flops, calls),
          {Scaled(gpu.time, calls), Scaled(gpu.wait, time), Scaled(gpu.launches, calls),
           Scaled(gpu.allocated_bytes, calls), Scaled(gpu.freed_bytes, calls)}};
}

CallSums& CallSums::operator+=(const CallSums& other) {
  name = other.name;
  count = SaturatingAdd(count, other.count);
  exceptions = SaturatingAdd(exceptions, other.exceptions);
  total += other.total;
  self += other.self;
  pool_time = SaturatingAdd(pool_time, other.pool_time);
  is_sampled |= other.is_sampled;
  return *this;
}

NameScaling::NameScaling(const Scaling& scaling, TimesByName traced, TimesByName sampled,
                         const Definitions& definitions)
    : scaling_(scaling),
      traced_(std::move(traced)),
      sampled_(std::move(sampled)),
      definitions_(definitions) {
  if (scaling_.method == Scaling::Method::kBySamples) LeaveOutSampledRows();
  goes_by_name_ = SamplesDisagree();
  // One stall, or an error in the cost of a trap, weighs heavily in a few milliseconds of ops.
  constexpr double kShortTracedTime = 40.0 * kMillisecond;
  double traced_time = 0;
  for (const auto& [name, times] : traced_) traced_time += times.self;
  weight_of_samples_ = goes_by_name_ ? 1 : kShortTracedTime / (kShortTracedTime + traced_time);
}

// The ops that no window saw get rows of their own, and must not scale up the others too.
void NameScaling::LeaveOutSampledRows() {
  double all = 0;
  double of_traced = 0;
  for (const auto& [name, times] : sampled_) {
    all += times.self;
    of_traced += NeedsSamples(name) ? 0 : times.self;
  }
  if (all > 0) scaling_.calls = scaling_.time = 1 + (scaling_.calls - 1) * of_traced / all;
}

// Windows can miss a phase of the job. The samples' shares then stand.
bool NameScaling::SamplesDisagree() const {
  constexpr double kMostDifference = 0.2;
  constexpr double kMostExcess = 1.4;
  constexpr double kEnoughSamples = 300.0 * kMillisecond;
  double traced_sum = 0;
  double sampled_sum = 0;
  for (const auto& [name, times] : sampled_) {
    if (!IsTraced(name)) continue;
    traced_sum += traced_.at(name).self;
    sampled_sum += times.self;
  }
  if (sampled_sum < kEnoughSamples || traced_sum <= 0) return false;
  // As when validation runs between two steps.
  if (sampled_sum > kMostExcess * traced_sum * scaling_.time) return true;
  return std::any_of(sampled_.begin(), sampled_.end(), [&](const auto& entry) {
    return IsTraced(entry.first) &&
           std::abs(entry.second.self / sampled_sum - traced_.at(entry.first).self / traced_sum) >
               kMostDifference;
  });
}

CallSums NameScaling::Apply(CallSums sums) const {
  if (scaling_.method == Scaling::Method::kExact) return sums;
  double calls = scaling_.calls;
  Times time{scaling_.time, scaling_.time};
  if (const auto sampled = sampled_.find(sums.name); sampled != sampled_.end()) {
    const Times& traced = traced_.at(sums.name);
    const auto blend = [&](double usual, double in_windows, double in_samples) {
      return std::lerp(usual, FactorFromSamples(in_windows, in_samples, std::max(usual, 1.0)),
                       weight_of_samples_);
    };
    time = {blend(time.self, traced.self, sampled->second.self),
            blend(time.total, traced.total, sampled->second.total)};
    if (goes_by_name_ && scaling_.method == Scaling::Method::kBySamples) calls = time.total;
  }
  sums.count = Scaled(sums.count, calls);
  sums.exceptions = Scaled(sums.exceptions, calls);
  sums.self = ScaledUsage(sums.self, calls, time.self);
  sums.total = ScaledUsage(sums.total, calls, time.total);
  sums.total.time = std::max(sums.total.time, sums.self.time);
  return sums;
}

bool NameScaling::NeedsSamples(NameId name) const {
  // The windows have the calls with no name under their true ones.
  return !IsTraced(name) && (traced_.empty() || !IsUnnamed(name));
}

bool NameScaling::IsUnnamed(NameId name) const {
  const std::string& text = definitions_.TextOf(name);
  return text == kUnnamedOp || text == kUnnamedNode || text == kUnnamedEvaluation;
}

}  // namespace torchtrace
