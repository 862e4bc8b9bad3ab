#include "analysis/live_tensors.h"

#include <algorithm>
#include "analysis/describe.h"
#include "analysis/host_advice.h"
#include "base/saturating.h"

namespace torchtrace {

void LiveTensors::OnAllocation(Device device, const Place& place, uint64_t bytes) {
  Amount& amount = seen_allocated_[{device, true, place.context, place.chain}];
  amount = {amount.count + 1, SaturatingAdd(amount.bytes, bytes)};
}

void LiveTensors::OnCensus(const Census& census, const TensorReplay& replay) {
  const std::optional<Nanos> previous = std::exchange(counted_at_, census.time);
  alive_.clear();
  kept_.clear();
  std::map<Device, uint64_t> lasting = {{Device{}, 0}};
  for (const auto& [device, levels] : levels_) lasting[device] = 0;
  replay.ForEachLive(census.process, [&](const TensorLife& life, Category category) {
    Amount& amount = alive_[SiteOf(life, category)];
    amount = {amount.count + 1, amount.bytes + life.bytes};
    const bool lasts = previous && life.born_at <= *previous;
    lasting[life.device] += lasts ? life.bytes : 0;
    const bool is_of_model = category == Category::kParameter || category == Category::kGradient ||
                             category == Category::kOptimizerState;
    if (lasts && life.birthplace && !is_of_model)
      kept_[{life.device, life.birthplace->context}] += life.bytes;
  });
  for (const auto& [device, bytes] : lasting) {
    std::vector<Level>& levels = levels_[device];
    if (previous) AppendThinning(Level{census.time, static_cast<double>(bytes)}, levels);
  }
}

std::map<Device, CategoryBytes> LiveTensors::ByCategory() const {
  std::map<Device, CategoryBytes> bytes;
  for (const auto& [device, levels] : levels_) bytes[device] = {};
  for (const auto& [site, amount] : alive_)
    bytes[site.device][site.category.value_or(Category::kUnknown)] += amount.bytes;
  return bytes;
}

const LiveTensors::Amounts& LiveTensors::Allocated(double factor) {
  for (const auto& [site, seen] : seen_allocated_) {
    Amount& amount = allocated_[site];
    amount = {std::max(amount.count, Scaled(seen.count, factor)),
              std::max(amount.bytes, Scaled(seen.bytes, factor))};
  }
  return allocated_;
}

std::string LiveTensors::KeepingLocation(Device device, const Definitions& definitions) const {
  std::map<std::string, uint64_t> by_line;
  for (const auto& [place, bytes] : kept_) {
    if (place.first == device) by_line[UserLocation(definitions, place.second)] += bytes;
  }
  const auto top = std::max_element(by_line.begin(), by_line.end(),
                                    [](auto& a, auto& b) { return a.second < b.second; });
  return top != by_line.end() ? top->first : "";
}

std::vector<Finding> LiveTensors::FindGpuGrowth(uint32_t pid,
                                                const Definitions& definitions) const {
  constexpr double kLeastGain = 2 << 20;
  std::vector<Finding> findings;
  for (const auto& [device, levels] : levels_) {
    const std::optional<Growth> growth = GrowthBeyondSwings(levels, kLeastGain);
    if (device.is_cpu() || !growth) continue;
    findings.push_back({.kind = "tensor_growth",
                        .pid = pid,
                        .bytes_per_second = growth->per_second(),
                        .location = KeepingLocation(device, definitions),
                        .summary = "Tensors on " + NameOf(device) + " pile up at " +
                                   FormatRate(growth->per_second()),
                        .advice = std::string(advice::kTensors)});
  }
  return findings;
}

}  // namespace torchtrace
