#include "analysis/memory_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>

#include "analysis/moment_sample.h"
#include "analysis/tensor_growth.h"

namespace torchtrace {
namespace {

struct Sampled {
  ProcessStart process;
  MomentSample sample;
};

class Sampler final : public TensorObserver {
 public:
  explicit Sampler(size_t detail) : detail_(detail) {}

  void OnMoment(const ProcessStart& process, const Moment& moment) override {
    auto found = processes.find(process.process);
    if (found == processes.end() && processes.size() < kMaxListedProcesses)
      found = processes.emplace(process.process, Sampled{process, MomentSample(detail_)}).first;
    if (found != processes.end()) found->second.sample.Add(moment);
  }

  std::map<ProcessId, Sampled> processes;

 private:
  size_t detail_;
};

// Every step may reach the same peak. One in the middle is the best explained, since what was alive
// at it was seen both to be born and to die.
size_t PeakAmong(const std::vector<Moment>& moments) {
  uint64_t most = 0;
  for (const Moment& moment : moments) most = std::max(most, moment.bytes);
  std::vector<size_t> peaks;
  for (size_t i = 0; i < moments.size(); ++i) {
    if (moments[i].bytes == most) peaks.push_back(i);
  }
  return peaks[peaks.size() / 2];
}

// Shares each life out among the sampled moments at which it was alive.
class DeviceBuilder {
 public:
  DeviceBuilder(const Sampled& sampled, const Survey& survey)
      : moments_(sampled.sample.Moments()),
        changes_(moments_.size() + 1),
        growth_(moments_, StepsOf(survey.steps, sampled.process.process)),
        device_{.process = sampled.process,
                .peak_index = PeakAmong(moments_),
                .peak_is_lower_bound = !sampled.sample.all_exact()},
        end_(moments_.back().tick) {
    const bool exited = moments_.back().time < survey.coverage.end && !survey.scope.steps &&
                        survey.scope.label.empty();
    if (exited) end_ = sampled.sample.last_birth().value_or(moments_.back()).tick;
  }

  void Add(const TensorLife& life) {
    const size_t first = FirstAtOrAfter(life.born);
    const size_t limit = FirstAtOrAfter(life.died);
    if (first == limit) return;
    changes_[first][life.category] += life.bytes;
    changes_[limit][life.category] -= life.bytes;  // It wraps, and the running sum does not.
    if (first <= device_.peak_index && device_.peak_index < limit) device_.at_peak.push_back(life);
    if (life.born <= end_ && end_ < life.died) device_.at_end.push_back(life);
    growth_.Add(life);
  }

  void AddTo(MemoryReport& report) && {
    CategoryBytes bytes;
    for (size_t i = 0; i < moments_.size(); ++i) {
      for (const Category category : kCategories) bytes[category] += changes_[i][category];
      device_.timeline.push_back({moments_[i], bytes});
    }
    std::stable_sort(device_.at_peak.begin(), device_.at_peak.end(),
                     [](const TensorLife& a, const TensorLife& b) { return a.bytes > b.bytes; });
    for (Finding& finding : growth_.Findings(device_.process.pid, report.definitions))
      report.findings.push_back(std::move(finding));
    report.devices.push_back(std::move(device_));
  }

 private:
  size_t FirstAtOrAfter(Tick tick) const {
    return std::partition_point(moments_.begin(), moments_.end(),
                                [&](const Moment& moment) { return moment.tick < tick; }) -
           moments_.begin();
  }

  std::vector<Moment> moments_;
  std::vector<CategoryBytes> changes_;
  TensorGrowth growth_;
  DeviceMemory device_;
  Tick end_;
};

struct Builders final : TensorObserver {
  void OnLife(const ProcessStart& process, const TensorLife& life) override {
    const auto found = devices.find(process.process);
    if (found != devices.end()) found->second.Add(life);
  }

  std::map<ProcessId, DeviceBuilder> devices;
};

template <typename NameOfLife>
std::vector<Share> SharesOf(const std::vector<TensorLife>& lives, NameOfLife name_of) {
  std::map<std::string, Share> by_name;
  for (const TensorLife& life : lives) {
    Share& share = by_name[name_of(life)];
    share.bytes += life.bytes;
    ++share.storages;
  }
  std::vector<Share> shares;
  shares.reserve(by_name.size());
  for (const auto& [name, share] : by_name) shares.push_back({name, share.bytes, share.storages});
  std::stable_sort(shares.begin(), shares.end(),
                   [](const Share& a, const Share& b) { return a.bytes > b.bytes; });
  return shares;
}

}  // namespace

std::string MemoryReport::LocationOf(const TensorLife& life) const {
  return life.birthplace ? UserLocation(definitions, life.birthplace->context) : "";
}

std::string MemoryReport::ModuleOf(const TensorLife& life) const {
  if (life.facts && !life.facts->module.empty()) return life.facts->module;
  return definitions.TextOf(definitions.Get(life.birthplace.value_or(Place{}).context).module);
}

std::string MemoryReport::OpOf(const TensorLife& life) const {
  std::string name;
  for (const OpChains::Link& link : chains.LinksOf(life.birthplace.value_or(Place{}).chain)) {
    name = definitions.TextOf(link.name);
    if (link.kind == OpKind::kOperator || link.kind == OpKind::kNode) break;
  }
  return name;
}

std::vector<Share> MemoryReport::PeakByModule(const DeviceMemory& device) const {
  return SharesOf(device.at_peak, [&](const TensorLife& life) { return ModuleOf(life); });
}

std::vector<Share> MemoryReport::PeakByLine(const DeviceMemory& device) const {
  return SharesOf(device.at_peak, [&](const TensorLife& life) { return LocationOf(life); });
}

CallTree MemoryReport::TreeOf(Metric metric) const {
  GrowingTree growing(definitions, chains);
  for (const DeviceMemory& device : devices) {
    for (const TensorLife& life : metric == Metric::kPeak ? device.at_peak : device.at_end) {
      const auto under = [&](size_t parent, std::string name) {
        return growing.Child(parent, {.name = std::move(name), .kind = OpKind::kLabel});
      };
      size_t node = life.birthplace
                        ? growing.NodeOf(definitions.Get(life.birthplace->context).stack,
                                         life.birthplace->chain)
                        : under(0, "[not seen being made]");
      node = under(node, fmt::format("[{}]", NameOf(life.category)));
      if (!life.birthplace && life.facts && !life.facts->name.empty())
        node = under(node, life.facts->name);
      ++growing[node].calls;
      growing[node].self += {.allocated_bytes = life.bytes};
    }
  }
  CallTree tree;
  std::move(growing).MoveInto(tree);
  return tree;
}

absl::StatusOr<MemoryReport> BuildMemoryReport(const Survey& survey, CaptureSource source,
                                               size_t detail) {
  Builders builders;
  {
    Sampler sampler(detail);
    TensorReplay replay(sampler, survey.scope);
    TT_RETURN_IF_ERROR(source(replay));
    for (const auto& [id, sampled] : sampler.processes)
      builders.devices.try_emplace(id, sampled, survey);
  }
  TensorReplay replay(builders, survey.scope);
  TT_RETURN_IF_ERROR(source(replay));
  MemoryReport report{.coverage = survey.coverage,
                      .definitions = replay.ops().definitions(),
                      .chains = replay.ops().chains()};
  for (auto& [id, builder] : builders.devices) std::move(builder).AddTo(report);
  for (DeviceMemory& device : report.devices)
    device.peak_is_lower_bound |= survey.coverage.has_gaps;
  std::stable_sort(report.devices.begin(), report.devices.end(), [](const auto& a, const auto& b) {
    return a.peak().moment.bytes > b.peak().moment.bytes;
  });
  std::stable_sort(
      report.findings.begin(), report.findings.end(),
      [](const auto& a, const auto& b) { return a.bytes_per_second > b.bytes_per_second; });
  return report;
}

}  // namespace torchtrace
