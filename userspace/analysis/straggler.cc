#include "analysis/straggler.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>

#include "analysis/line_shares.h"
#include "base/text.h"

namespace torchtrace {
namespace {

constexpr double kLeastLag = 0.1;
constexpr Nanos kLeastLagTime = 150 * kMillisecond;

using ComparedRanks = std::span<const RankRow* const>;
using SharesBySite = std::map<RankSite, double>;

struct SiteWords {
  std::string_view doing;
  std::string_view advice;
};

// In the order of Activity.
constexpr std::array<SiteWords, kActivityCount> kActivityWords = {{
    {"running ops",
     "Give the ranks equal work: balance their batches by length, and spread what only this rank "
     "computes. If the work is equal, its processors are slower or shared."},
    {"running Python",
     "Move work that only this rank does, such as logging, out of the step or to another process, "
     "or do it less often."},
    {"waiting for data",
     "Check this rank's shard and its machine's storage, and give the DataLoader more workers."},
    {"waiting for the GIL", "Move the work of its other Python threads to another process."},
    {"collecting garbage",
     "Call gc.disable(), and gc.collect() in the same step on every rank, so that all pause at "
     "once."},
    {"in torch.compile", "Pad inputs to a few shapes, so that no rank compiles alone."},
    {"queued for a processor",
     "Its processors are shared with other threads or programs. Give each rank its own, or move "
     "the others."},
    {"throttled by its cgroup", "Raise its cgroup's CPU limit, or give it fewer threads."},
    {"blocked",
     "Take that wait out of the step, or hand it to another thread, as for saving or uploading."},
    {"running native code", "Move work that only this rank does out of the step."},
}};
constexpr SiteWords kKernelWords = {
    "running kernels",
    "Give the ranks equal work: balance their batches by length. If the work is equal, check that "
    "GPU's clocks and temperature with nvidia-smi."};

const SiteWords& WordsFor(const RankSite& site) {
  return site.kind == RankSite::Kind::kKernel
             ? kKernelWords
             : kActivityWords.at(static_cast<size_t>(site.activity));
}

std::string DoingOf(const RankSite& site) {
  const std::string_view doing = WordsFor(site).doing;
  return site.callee.empty() ? std::string(doing) : fmt::format("{}, in {}", doing, site.callee);
}

// Launches are seen only in windows, so a kernel's other time goes to the lines that those showed.
SharesBySite SharesOfKind(const RankRow& row, RankSite::Kind kind) {
  std::map<std::string_view, std::pair<double, double>> kernels;  // In all, and at known lines.
  for (const auto& [site, time] : row.sites) {
    if (site.kind != RankSite::Kind::kKernel) continue;
    kernels[site.callee].first += row.ShareOf(time);
    if (!site.location.empty()) kernels[site.callee].second += row.ShareOf(time);
  }
  SharesBySite shares;
  for (const auto& [site, time] : row.sites) {
    if (site.kind != kind) continue;
    const auto [all, placed] =
        kind == RankSite::Kind::kKernel ? kernels.at(site.callee) : std::pair<double, double>();
    if (placed == 0) shares[site] = row.ShareOf(time);
    if (placed > 0 && !site.location.empty()) shares[site] = row.ShareOf(time) * all / placed;
  }
  return shares;
}

// A line, or an activity that has none.
struct ExtraWork {
  RankSite site;  // The one that adds most to it.
  double site_excess = 0;
  double share = 0;
  double share_of_others = 0;
  double weight = 0;  // The part of the lag that it explains.

  double excess() const { return share - share_of_others; }
};

bool AwaitsProcessor(Activity activity) {
  return activity == Activity::kQueued || activity == Activity::kThrottled;
}

bool UsesProcessor(Activity activity) {
  return activity == Activity::kOps || activity == Activity::kPython || activity == Activity::kGc ||
         activity == Activity::kCompiling;
}

// On a busy machine more work means more queueing, which is then the work's fault.
void WeighExtraWork(const std::map<std::string, ExtraWork>& lines, std::vector<ExtraWork>& extra) {
  double running = 0;
  double net_excess = 0;
  double gross_excess = 0;
  double queued = 0;
  for (const auto& [key, line] : lines) {
    if (AwaitsProcessor(line.site.activity)) queued += line.share;
    if (!UsesProcessor(line.site.activity)) continue;
    running += line.share;
    net_excess += line.excess();
    gross_excess += std::max(line.excess(), 0.0);
  }
  const double by_extra_work = net_excess > 0 ? net_excess / running : 0;
  for (ExtraWork& line : extra) {
    line.weight = line.excess();
    if (AwaitsProcessor(line.site.activity)) line.weight -= line.share * by_extra_work;
    if (UsesProcessor(line.site.activity))
      line.weight += queued * by_extra_work * line.excess() / gross_excess;
  }
}

// What the straggler spends more of its time on than the others do, the most first.
std::vector<ExtraWork> FindExtraWork(const RankRow& straggler, ComparedRanks others,
                                     RankSite::Kind kind) {
  const auto portable = [](RankSite site) {
    site.location = std::string(WithoutFolders(site.location));
    return site;
  };
  const auto line_of = [&](const RankSite& site) {
    return site.location.empty() ? DoingOf(site) : portable(site).location;
  };
  std::map<std::string, ExtraWork> lines;
  SharesBySite usual;
  for (const RankRow* other : others) {
    for (const auto& [site, share] : SharesOfKind(*other, kind)) {
      usual[portable(site)] += share / static_cast<double>(others.size());
      lines.try_emplace(line_of(site), ExtraWork{site}).first->second.share_of_others +=
          share / static_cast<double>(others.size());
    }
  }
  for (const auto& [site, share] : SharesOfKind(straggler, kind)) {
    ExtraWork& line = lines.try_emplace(line_of(site), ExtraWork{site}).first->second;
    line.share += share;
    const double excess = share - usual[portable(site)];
    if (excess > line.site_excess) std::tie(line.site, line.site_excess) = std::pair(site, excess);
  }
  std::vector<ExtraWork> extra;
  for (const auto& [key, line] : lines) {
    if (line.excess() > 0) extra.push_back(line);
  }
  WeighExtraWork(lines, extra);
  std::ranges::stable_sort(extra, std::greater(), &ExtraWork::weight);
  // A longer backward pass comes of a longer forward one, which takes about half as much.
  if (extra.size() > 1 && extra[0].site.is_in_backward && !extra[1].site.is_in_backward &&
      extra[1].site.activity == Activity::kOps && extra[1].weight >= extra[0].weight / 4)
    std::swap(extra[0], extra[1]);
  return extra;
}

class StragglerCase {
 public:
  // `others` are those that wait clearly more than it does.
  StragglerCase(const RankReport& ranks, const RankRow& straggler, ComparedRanks others, double lag)
      : ranks_(ranks), straggler_(straggler), others_(others), lag_(lag) {}

  Finding Describe() const {
    const RankProfile& profile = straggler_.profile;
    Finding finding{.kind = std::string(kStragglerKind),
                    .pid = profile.process.pid,
                    .share = lag_,
                    .rank = straggler_.rank};
    finding.summary =
        fmt::format("Rank {}{} holds up the others by {}, {:.0f}% of the time", straggler_.rank,
                    profile.host.empty() ? "" : " on " + profile.host, AmountOf(lag_), 100 * lag_);
    Explain(finding);
    finding.evidence.push_back(Waiting());
    if (straggler_.alignment == Alignment::kNone || others_.back()->alignment == Alignment::kNone)
      finding.evidence.emplace_back("The ranks could not be lined up, so this goes by averages");
    return finding;
  }

 private:
  void Explain(Finding& finding) const {
    const double more_kernels = straggler_.ShareOf(straggler_.kernels) -
                                MeanOfOthers([](auto& row) { return row.ShareOf(row.kernels); });
    const bool is_on_gpu = ranks_.has_collective_kernels && more_kernels >= lag_ / 2;
    std::vector<ExtraWork> extra = FindExtraWork(
        straggler_, others_, is_on_gpu ? RankSite::Kind::kKernel : RankSite::Kind::kOwn);
    if (extra.empty()) {
      finding.advice = "Export the ranks with --format tensorboard, and compare their timelines.";
      return;
    }
    const ExtraWork& most = extra.front();
    finding.summary += fmt::format(". {} {}",
                                   most.weight >= lag_ / 5
                                       ? "Meanwhile it is"
                                       : "That is spread over many lines. At the largest it is",
                                   DoingOf(most.site));
    finding.advice = WordsFor(most.site).advice;
    finding.location = most.site.location;
    extra.resize(std::min(extra.size(), kListedLines));
    for (const ExtraWork& line : extra) {
      if (&line != &extra.front() && line.excess() < lag_ / 10) continue;
      finding.evidence.push_back(
          fmt::format("It spends {} {}, and the others {}", AmountOf(line.share),
                      line.site.location.empty()
                          ? DoingOf(line.site)
                          : fmt::format("at {} ({})", line.site.location, DoingOf(line.site)),
                      line.share_of_others > 0 ? AmountOf(line.share_of_others) : "none"));
    }
  }

  std::string Waiting() const {
    const RankRow& waiter = *others_.back();
    const auto longest = std::ranges::max_element(waiter.sites, {}, [&](const auto& entry) {
      return entry.first.is_wait() && !entry.first.location.empty() ? entry.second : 0;
    });
    const bool has_place = longest != waiter.sites.end() && longest->first.is_wait() &&
                           !longest->first.location.empty();
    return fmt::format(
        "It is {} {:.0f}% of the time, and rank {} {:.0f}%{}",
        ranks_.has_collective_kernels             ? "in collective kernels"
        : waiter.gpu_wait > waiter.in_collectives ? "waiting for its GPU or in collectives"
                                                  : "in collectives",
        100 * ranks_.WaitingShare(straggler_), waiter.rank, 100 * ranks_.WaitingShare(waiter),
        has_place ? ", most of it at " + longest->first.location : "");
  }

  double MeanOfOthers(auto figure) const {
    double sum = 0;
    for (const RankRow* other : others_) sum += figure(*other);
    return sum / static_cast<double>(others_.size());
  }

  std::string AmountOf(double share) const {
    return straggler_.mean_step > 0
               ? FormatDuration(Scaled(straggler_.mean_step, share)) + " a step"
               : FormatDuration(Scaled(straggler_.wall, share)) + " in all";
  }

  const RankReport& ranks_;
  const RankRow& straggler_;
  ComparedRanks others_;
  double lag_;
};

}  // namespace

// Every rank leaves a collective at once, so the one that came last has waited least.
std::optional<Finding> FindStraggler(const RankReport& ranks) {
  std::vector<const RankRow*> rows;
  for (const RankRow& row : ranks.rows) {
    if (row.is_compared && row.wall > 0) rows.push_back(&row);
  }
  if (rows.size() < 2) return std::nullopt;
  const auto waiting = [&](const RankRow* row) { return ranks.WaitingShare(*row); };
  std::ranges::stable_sort(rows, {}, waiting);
  const RankRow& straggler = *rows.front();
  // The upper quartile, since a whole machine's ranks may be slow.
  const double lag = waiting(rows[rows.size() * 3 / 4]) - waiting(&straggler);
  if (lag < kLeastLag || Scaled(straggler.wall, lag) < kLeastLagTime) return std::nullopt;
  const auto others = std::ranges::upper_bound(rows, waiting(&straggler) + lag / 2, {}, waiting);
  Finding finding = StragglerCase(ranks, straggler, {others, rows.end()}, lag).Describe();
  if (const auto slow = others - rows.begin(); slow > 1) {
    finding.evidence.push_back(
        fmt::format("{} at least half as late. The next is rank {}",
                    FormatCountOf(slow - 1, "more rank is", "more ranks are"), rows[1]->rank));
  }
  return finding;
}

}  // namespace torchtrace
