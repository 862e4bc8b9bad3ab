#include "analysis/memory_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>

#include "analysis/host_growth.h"
#include "analysis/memory_nodes.h"
#include "analysis/moment_sample.h"
#include "analysis/part.h"
#include "analysis/pool_exhaustion.h"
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
    const MemoryKey key{process.process, moment.device};
    auto found = processes.find(key);
    if (found == processes.end() && processes.size() < kMaxListedProcesses)
      found = processes.emplace(key, Sampled{process, MomentSample(detail_)}).first;
    if (found != processes.end()) found->second.sample.Add(moment);
  }

  std::map<MemoryKey, Sampled> processes;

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
                .device = moments_.back().device,
                .peak_index = PeakAmong(moments_),
                .peak_is_lower_bound = !sampled.sample.all_exact(),
                .most_reserved = sampled.sample.most_reserved(),
                .refusals = sampled.sample.refusals()},
        end_(moments_.back().tick) {
    const bool exited = moments_.back().time < survey.coverage.end && !survey.scope.steps &&
                        survey.scope.label.empty();
    if (exited) end_ = sampled.sample.last_birth().value_or(moments_.back()).tick;
    if (const std::optional<Moment>& refusal = sampled.sample.last_refusal())
      device_.refusal_index = FirstAtOrAfter(refusal->tick);
  }

  void Add(const TensorLife& life) {
    const size_t first = FirstAtOrAfter(life.born);
    const size_t limit = FirstAtOrAfter(life.died);
    if (first == limit) return;
    changes_[first][life.category] += life.bytes;
    changes_[limit][life.category] -= life.bytes;  // It wraps, and the running sum does not.
    if (first <= device_.peak_index && device_.peak_index < limit) device_.at_peak.push_back(life);
    if (device_.refusals > 0 && first <= device_.refusal_index && device_.refusal_index < limit)
      device_.at_refusal.push_back(life);
    if (life.born <= end_ && end_ < life.died) device_.at_end.push_back(life);
    growth_.Add(life);
  }

  std::vector<Finding> Findings(const Definitions& definitions) const {
    return growth_.Findings(device_.process.pid, device_.device, definitions);
  }

  bool goes_by_censuses() const { return growth_.goes_by_censuses(); }

  DeviceMemory Finish() && {
    CategoryBytes bytes;
    for (size_t i = 0; i < moments_.size(); ++i) {
      for (const Category category : kCategories) bytes[category] += changes_[i][category];
      // A GPU's total has the blocks that no known storage owns.
      device_.timeline.emplace_back(TimelinePoint{moments_[i], bytes}).bytes[Category::kUnknown] +=
          moments_[i].bytes - std::min(moments_[i].bytes, bytes.total());
    }
    for (std::vector<TensorLife>* lives : {&device_.at_peak, &device_.at_refusal}) {
      std::stable_sort(lives->begin(), lives->end(),
                       [](const TensorLife& a, const TensorLife& b) { return a.bytes > b.bytes; });
    }
    return std::move(device_);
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
    const auto found = devices.find({process.process, life.device});
    if (found != devices.end()) found->second.Add(life);
  }

  std::map<MemoryKey, DeviceBuilder> devices;
};

struct SecondPass final : RecordSink {
  SecondPass(TensorObserver& observer, const Scope& scope) : tensors(observer, scope) {}

  void Consume(const Record& record) override {
    tensors.Consume(record);
    host.Consume(record, tensors.ops());
    pinned.Consume(record, tensors.ops());
  }

  TensorReplay tensors;
  HostHistory host;
  PinnedHistory pinned;
};

void AddLives(const std::vector<TensorLife>& lives, const Definitions& definitions,
              GrowingTree& tree) {
  for (const TensorLife& life : lives) {
    size_t node = NodeOfTensors(SiteOf(life, life.category), definitions, tree);
    if (!life.birthplace && life.facts && !life.facts->name.empty())
      node = tree.Child(node, {.name = life.facts->name, .kind = OpKind::kLabel});
    ++tree[node].calls;
    tree[node].self += {.allocated_bytes = life.bytes};
  }
}

void AddShares(const ProcessHistory& history, Metric metric, GrowingTree& tree) {
  if (metric == Metric::kResident) {
    for (const StackShare& share : LatestStacks(history))
      tree[NodeOfPages(share, !history.kill, tree)].self += {.allocated_bytes = share.bytes};
    return;
  }
  if (!history.heap) return;
  const HeapFigure figure = metric == Metric::kHeap       ? HeapFigure::kLive
                            : metric == Metric::kHeapPeak ? HeapFigure::kPeak
                                                          : HeapFigure::kAllocated;
  for (const StackShare& share : history.heap->stacks) {
    if (share.kind == static_cast<uint8_t>(figure))
      tree[NodeOfShare(share, tree)].self += {.allocated_bytes = share.bytes};
  }
}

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

TensorEvidence EvidenceOf(const MemoryReport& report, const DeviceMemory& device,
                          std::vector<Finding> findings) {
  TensorEvidence evidence{std::move(findings), !device.peak_is_lower_bound};
  const Nanos end = device.timeline.back().moment.time;
  const Nanos long_life = (end - device.timeline.front().moment.time) / 4;
  std::vector<TensorLife> kept;
  for (const TensorLife& life : device.at_end) {
    if (!life.birthplace) continue;
    if (end - life.born_at > long_life) kept.push_back(life);
    if (life.bytes <= evidence.largest_bytes) continue;
    evidence.largest_bytes = life.bytes;
    evidence.largest_location = report.LocationOf(life);
  }
  const std::vector<Share> lines = report.ByLine(kept);
  if (!lines.empty()) evidence.keeping_location = lines[0].name;
  return evidence;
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

std::vector<Share> MemoryReport::ByModule(const std::vector<TensorLife>& lives) const {
  return SharesOf(lives, [&](const TensorLife& life) { return ModuleOf(life); });
}

std::vector<Share> MemoryReport::ByLine(const std::vector<TensorLife>& lives) const {
  return SharesOf(lives, [&](const TensorLife& life) { return LocationOf(life); });
}

CallTree MemoryReport::TreeOf(Metric metric) const {
  GrowingTree growing(definitions, chains);
  CallTree tree{.estimated = IsOfHost(metric)};
  if (IsOfHost(metric)) {
    for (const ProcessHistory& history : hosts) AddShares(history, metric, growing);
  } else {
    for (const DeviceMemory& device : devices)
      AddLives(metric == Metric::kPeak ? device.at_peak : device.at_end, definitions, growing);
  }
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
  SecondPass pass(builders, survey.scope);
  TT_RETURN_IF_ERROR(source(pass));
  MemoryReport report{.coverage = survey.coverage,
                      .hosts = std::move(pass.host).Take(),
                      .pinned = pass.pinned.Result(pass.tensors.ops().definitions()),
                      .definitions = pass.tensors.ops().definitions(),
                      .chains = pass.tensors.ops().chains()};
  std::map<ProcessId, std::vector<Finding>> findings;
  std::map<ProcessId, TensorEvidence> evidence;
  for (auto& [key, builder] : builders.devices) {
    std::vector<Finding> own = builder.Findings(report.definitions);
    const bool is_settled = builder.goes_by_censuses();
    DeviceMemory& device = report.devices.emplace_back(std::move(builder).Finish());
    device.peak_is_lower_bound |= survey.coverage.has_gaps;
    if (device.refusals > 0) own.push_back(ExplainRefusal(report, device));
    if (device.device.is_cpu()) {
      evidence[key.first] = EvidenceOf(report, device, findings[key.first] = own);
      evidence[key.first].is_exact |= is_settled;
    } else {
      report.findings.insert(report.findings.end(), own.begin(), own.end());
    }
  }
  for (const ProcessHistory& history : report.hosts) {
    const ProcessId id = history.process.process;
    findings[id] = FindHostGrowth(history, report.definitions, evidence[id]);
  }
  for (const auto& [id, own] : findings)
    report.findings.insert(report.findings.end(), own.begin(), own.end());
  SortByWeight(report.findings);
  std::stable_sort(report.devices.begin(), report.devices.end(), [](const auto& a, const auto& b) {
    return a.peak().moment.bytes > b.peak().moment.bytes;
  });
  const auto weight = [&](const ProcessHistory& history) {
    return std::pair(!findings[history.process.process].empty(),
                     history.samples.empty() ? 0 : TotalOf(history.samples.back().breakdown.pss));
  };
  std::stable_sort(report.hosts.begin(), report.hosts.end(),
                   [&](const auto& a, const auto& b) { return weight(a) > weight(b); });
  return report;
}

}  // namespace torchtrace
