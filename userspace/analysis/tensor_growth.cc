#include "analysis/tensor_growth.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/category.h"
#include "analysis/describe.h"
#include "analysis/host_advice.h"
#include "analysis/line_shares.h"

namespace torchtrace {
namespace {

constexpr size_t kWindows = 13;
// Less is a list of losses, which no job dies of.
constexpr double kLeastGrowth = 256 << 10;

constexpr std::string_view kSharedAdvice =
    "Each tensor that comes from a DataLoader worker holds shared memory and a descriptor for as "
    "long as it is kept. Keep batch.clone(), or only what you need of it.";
constexpr std::string_view kViewAdvice =
    "A slice keeps its whole storage alive. Keep slice.clone() instead.";

}  // namespace

TensorGrowth::TensorGrowth(std::span<const Moment> moments, const StepList& steps) : steps_(steps) {
  if (TakeCensusesForFloors(moments)) return;
  const auto is_birth = [](const Moment& moment) { return moment.change > 0; };
  const auto first = std::find_if(moments.begin(), moments.end(), is_birth);
  if (first == moments.end()) return;
  const Nanos begin = first->time;
  const Nanos end = std::find_if(moments.rbegin(), moments.rend(), is_birth)->time;
  if (moments.back().time - end > (end - begin) / 2) idle_at_end_ = moments.back().time - end;
  goes_by_steps_ = !steps.empty() && TimeInSteps(steps, begin, end) > (end - begin) / 2;
  const size_t windows = goes_by_steps_ ? std::min(kWindows, steps.size()) : kWindows;
  const auto edge = [&](size_t window) {
    if (!goes_by_steps_)
      return begin + (end - begin) / Nanos{kWindows} * static_cast<Nanos>(window);
    return window == windows ? std::min(end, steps.back().end)
                             : steps[steps.size() * window / windows].begin;
  };
  for (size_t window = 0; window < windows; ++window) {
    const Moment* lowest = nullptr;
    for (const Moment& moment : moments) {
      const bool counts =
          moment.exact && moment.time >= edge(window) && moment.time < edge(window + 1);
      if (counts && (lowest == nullptr || moment.bytes < lowest->bytes)) lowest = &moment;
    }
    if (lowest != nullptr) floors_.push_back(*lowest);
  }
}

// A census falls anywhere in a step, so only what the one before it found too is counted.
bool TensorGrowth::TakeCensusesForFloors(std::span<const Moment> moments) {
  std::vector<Moment> censuses;
  std::copy_if(moments.begin(), moments.end(), std::back_inserter(censuses),
               [](const Moment& moment) { return moment.is_between_windows; });
  if (censuses.size() <= kFewestLevels + 1) return false;
  const size_t count = std::min(kWindows, censuses.size() - 1);
  for (size_t i = 0; i < count; ++i) {
    const size_t census = 1 + i * (censuses.size() - 2) / (count - 1);
    floors_.push_back(censuses[census]);
    earlier_censuses_.push_back(censuses[census - 1].time);
  }
  goes_by_steps_ =
      !steps_.empty() && steps_.front().begin < floors_.back().time &&
      steps_.back().end > floors_.back().time - (floors_.back().time - floors_.front().time) / 2;
  return true;
}

void TensorGrowth::Add(const TensorLife& life) {
  const auto is_alive = [&](const Moment& floor) {
    return life.born <= floor.tick && floor.tick < life.died &&
           (!goes_by_censuses() || life.born_at <= earlier_censuses_[&floor - floors_.data()]);
  };
  if (std::none_of(floors_.begin(), floors_.end(), is_alive)) return;
  const Place place = life.birthplace.value_or(Place{});
  // With no whole steps to go by, one long pass through a model would look like a leak.
  if (!goes_by_steps_ && (place.phase == Phase::kForward || place.phase == Phase::kBackward))
    return;
  if (!goes_by_steps_ && goes_by_censuses() && life.category == Category::kActivation &&
      !life.birthplace)
    return;
  Pile& pile = piles_[{life.origin == Origin::kShared, place.context}];
  pile.bytes.resize(floors_.size());
  for (size_t i = 0; i < floors_.size(); ++i)
    pile.bytes[i] += is_alive(floors_[i]) ? life.bytes : 0;
  pile.added_storages += (is_alive(floors_.back()) ? 1 : 0) - (is_alive(floors_.front()) ? 1 : 0);
  if (life.facts && life.facts->viewed_bytes > 0) {
    pile.bytes_behind_views += life.bytes;
    pile.viewed_bytes += std::min(life.facts->viewed_bytes, life.bytes);
  }
}

void TensorGrowth::Pile::Merge(const Pile& other) {
  bytes.resize(other.bytes.size());
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] += other.bytes[i];
  added_storages += other.added_storages;
  bytes_behind_views += other.bytes_behind_views;
  viewed_bytes += other.viewed_bytes;
}

std::optional<Growth> TensorGrowth::GrowthOf(const Pile& pile) const {
  std::vector<Level> levels;
  levels.reserve(pile.bytes.size());
  for (size_t i = 0; i < pile.bytes.size(); ++i)
    levels.push_back({floors_[i].time, static_cast<double>(pile.bytes[i])});
  return SteadyGrowth(levels);
}

std::vector<Finding> TensorGrowth::Findings(uint32_t pid, Device device,
                                            const Definitions& definitions) const {
  std::vector<Finding> findings;
  for (const bool is_shared : {true, false})
    AddFinding(pid, device, is_shared, definitions, findings);
  return findings;
}

// Tensors of a step come back at the same addresses, and so pass for old ones now and then.
bool TensorGrowth::SwingsBeside(const Pile& pile, const Growth& growth) {
  const auto drops = [&](uint64_t before, uint64_t after) {
    return after<before&& static_cast<double>(before - after)> growth.bytes / 10;
  };
  return std::adjacent_find(pile.bytes.begin(), pile.bytes.end(), drops) != pile.bytes.end();
}

TensorGrowth::LinesByRate TensorGrowth::GrowingLines(
    const std::map<std::string, Pile>& by_line) const {
  LinesByRate lines;
  for (const auto& [line, pile] : by_line) {
    if (const std::optional<Growth> own = GrowthOf(pile)) {
      lines.emplace(own->per_second(), line);
    } else if (goes_by_censuses() && pile.bytes.back() > pile.bytes.front()) {
      // What windows see of a line's pile comes in lumps.
      lines.emplace(Growth{static_cast<double>(pile.bytes.back() - pile.bytes.front()),
                           std::max<Nanos>(floors_.back().time - floors_.front().time, 1)}
                        .per_second(),
                    line);
    }
  }
  return lines;
}

void TensorGrowth::AddFinding(uint32_t pid, Device device, bool is_shared,
                              const Definitions& definitions,
                              std::vector<Finding>& findings) const {
  Pile all;
  std::map<std::string, Pile> by_line;
  for (const auto& [key, pile] : piles_) {
    if (key.first != is_shared) continue;
    all.Merge(pile);
    by_line[UserLocation(definitions, key.second)].Merge(pile);
  }
  // The total decides: a full cache gains from one line what it loses of older tensors.
  const std::optional<Growth> growth = GrowthOf(all);
  if (!growth || growth->bytes < kLeastGrowth) return;
  if (goes_by_censuses() && SwingsBeside(all, *growth)) return;
  const LinesByRate lines = GrowingLines(by_line);
  if (lines.empty()) return;
  // Windows see only a few of the births, which stand for the rest.
  const auto top_line = std::find_if(lines.begin(), lines.end(), [&](const auto& line) {
    return !goes_by_censuses() || !line.second.empty() || lines.size() == 1;
  });

  Finding& finding = findings.emplace_back(
      Finding{.kind = is_shared ? "shared_memory" : "tensor_growth",
              .pid = pid,
              .bytes_per_second = growth->per_second(),
              .location = top_line->second,
              .summary = fmt::format("Tensors {}pile up at {}",
                                     is_shared         ? "in shared memory "
                                     : device.is_cpu() ? ""
                                                       : "on " + NameOf(device) + " ",
                                     FormatRate(growth->per_second())),
              .advice = std::string(is_shared ? kSharedAdvice : advice::kTensors)});
  if (goes_by_steps_) {
    const double seconds_per_step =
        static_cast<double>(TimeInSteps(steps_, steps_.front().begin, steps_.back().end)) /
        static_cast<double>(steps_.size() * kSecond);
    finding.summary +=
        fmt::format(", or {} a step", FormatEstimate(growth->per_second() * seconds_per_step));
  }
  finding.evidence.push_back(fmt::format(
      "The least that was alive rose from {} to {} in {}", FormatBytes(all.bytes.front()),
      FormatBytes(all.bytes.back()), FormatDuration(floors_.back().time - floors_.front().time)));
  for (const auto& [rate, line] : lines) {
    if (finding.evidence.size() > kListedLines) break;
    finding.evidence.push_back(fmt::format(
        "{} made at {}, which has {} more storages alive", FormatRate(rate),
        !line.empty()        ? line
        : goes_by_censuses() ? "lines that ran between windows"
                             : "an unknown line",
        FormatCount(static_cast<uint64_t>(std::max<int64_t>(by_line[line].added_storages, 0)))));
  }
  if (idle_at_end_ > 0) {
    finding.has_stopped = true;
    finding.summary += fmt::format(", until the job stopped making any, {} before the end",
                                   FormatDuration(idle_at_end_));
  }
  const Pile& top = by_line[finding.location];
  if (top.bytes_behind_views > top.bytes.back() / 4) {
    finding.summary += fmt::format(". Small views keep them alive, and show only {} of them",
                                   FormatPercent(static_cast<double>(top.viewed_bytes),
                                                 static_cast<double>(top.bytes_behind_views)));
    finding.advice = kViewAdvice;
  }
}

}  // namespace torchtrace
