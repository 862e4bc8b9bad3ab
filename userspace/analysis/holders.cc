#include "analysis/holders.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace torchtrace {
namespace {

std::vector<Holding> LargestHoldings(const std::map<size_t, Holding>& alive, size_t most) {
  std::vector<Holding> list;
  list.reserve(alive.size());
  for (const auto& [holder, holding] : alive) list.push_back(holding);
  const auto end = list.begin() + static_cast<ptrdiff_t>(std::min(most, list.size()));
  std::partial_sort(list.begin(), end, list.end(), [](const Holding& a, const Holding& b) {
    return std::pair(b.bytes, a.holder) < std::pair(a.bytes, b.holder);
  });
  return {list.begin(), end};
}

}  // namespace

HoldingsBuilder::HoldingsBuilder(const MemoryReport& report, const Scope& scope)
    : report_(report), replay_(*this, scope) {
  for (const DeviceMemory& device : report.devices) {
    devices_[{device.process.process, device.device}] = changes_.size();
    changes_.emplace_back(device.timeline.size());
  }
}

void HoldingsBuilder::Consume(const Record& record) {
  replay_.Consume(record);
  const auto on_change = [&](const SourceChange& change) {
    if (change.source == Source::kTensorAllocations && !change.on)
      NoteGap(change.process, change.time);
  };
  std::visit(
      Overloaded{on_change,
                 [&](const Loss& loss) { NoteGap(ProcessId::kNone, loss.time - loss.duration); },
                 [&](const FileGap& gap) { NoteGap(ProcessId::kNone, gap.time); },
                 [](const auto&) {}},
      record);
}

void HoldingsBuilder::NoteGap(ProcessId process, Nanos time) {
  for (const auto& [key, device] : devices_) {
    if (process != ProcessId::kNone && process != key.first) continue;
    const std::vector<TimelinePoint>& points = report_.devices[device].timeline;
    const auto is_earlier = [&](const TimelinePoint& point) { return point.moment.time <= time; };
    const auto next = std::partition_point(points.begin(), points.end(), is_earlier);
    if (next != points.begin() && next != points.end())
      before_gaps_.emplace(device, next - points.begin() - 1);
  }
}

void HoldingsBuilder::OnLife(const ProcessStart& process, const TensorLife& life) {
  const auto device = devices_.find({process.process, life.device});
  if (device == devices_.end()) return;
  const std::vector<TimelinePoint>& points = report_.devices[device->second].timeline;
  const auto first_from = [&](Tick tick) -> size_t {
    const auto is_earlier = [&](const TimelinePoint& point) { return point.moment.tick < tick; };
    return std::partition_point(points.begin(), points.end(), is_earlier) - points.begin();
  };
  const size_t first = first_from(life.born);
  if (first == points.size() || points[first].moment.tick >= life.died) return;
  const size_t holder = HolderOf(life);
  std::vector<Changes>& changes = changes_[device->second];
  changes[first][holder].bytes += life.bytes;
  ++changes[first][holder].storages;
  if (const size_t limit = first_from(life.died); limit < points.size()) {
    changes[limit][holder].bytes -= life.bytes;
    --changes[limit][holder].storages;
  }
}

size_t HoldingsBuilder::HolderOf(const TensorLife& life) {
  Holder holder{.category = life.category,
                .name = life.facts ? life.facts->name : "",
                .op = report_.OpOf(life),
                .module = report_.ModuleOf(life)};
  if (life.birthplace) {
    const auto [location, is_new] = locations_.try_emplace(life.birthplace->context);
    if (is_new) location->second = report_.LocationOf(life);
    holder.location = location->second;
  } else if (life.facts && life.facts->shape) {
    holder.shape =
        fmt::format("[{}] {}", fmt::join(*life.facts->shape, ", "), DtypeName(life.facts->dtype));
  }
  return holders_.try_emplace(std::move(holder), holders_.size()).first->second;
}

Holdings HoldingsBuilder::Build(size_t most) const {
  std::vector<const Holder*> all(holders_.size());
  for (const auto& [holder, index] : holders_) all[index] = &holder;
  Holdings result;
  absl::flat_hash_map<size_t, size_t> listed_holders;
  std::map<std::vector<Holding>, size_t> lists;
  const auto index_of = [&](std::vector<Holding> list) {
    for (Holding& holding : list) {
      const auto [entry, is_new] =
          listed_holders.try_emplace(holding.holder, result.holders.size());
      if (is_new) result.holders.push_back(*all[holding.holder]);
      holding.holder = entry->second;
    }
    const auto [entry, is_new] = lists.try_emplace(list, lists.size());
    if (is_new) result.lists.push_back(std::move(list));
    return entry->second;
  };
  for (const std::vector<Changes>& device : changes_) {
    std::vector<Holdings::AtPoint>& points = result.points.emplace_back();
    std::map<size_t, Holding> alive;
    for (const Changes& changes : device) {
      for (const auto& [holder, change] : changes) {
        Holding& sum = alive[holder];
        sum = {holder, sum.bytes + change.bytes, sum.storages + change.storages};
        if (sum.storages == 0) alive.erase(holder);
      }
      points.push_back({index_of(LargestHoldings(alive, most)),
                        before_gaps_.contains({result.points.size() - 1, points.size()})});
    }
  }
  return result;
}

}  // namespace torchtrace
