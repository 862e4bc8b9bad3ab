#include "analysis/rank_numbering.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

namespace torchtrace {
namespace {

using ProfilesOfCapture = std::span<const RankProfile>;

// A launcher that is not known by name has a rank's variables too, and only starts the true ranks.
bool OnlyStartsRanks(const RankProfile& process, ProfilesOfCapture all) {
  const Rank& own = process.process.rank;
  return !process.has_collectives && !process.runs_ops &&
         std::ranges::any_of(all, [&](const RankProfile& other) {
           const Rank& theirs = other.process.rank;
           return other.has_collectives && (theirs.source != own.source ||
                                            (theirs.is_inherited && theirs.index == own.index));
         });
}

// mp.spawn's ranks have no number, or all have that of the process that started them.
bool HasOwnNumber(const RankProfile& process, ProfilesOfCapture all) {
  const Rank& own = process.process.rank;
  return own.index && (!own.is_inherited || std::ranges::none_of(all, [&](const auto& other) {
           return &other != &process && other.has_collectives &&
                  other.process.rank.index == own.index;
         }));
}

bool RanAtOnce(const RankProfile& a, const RankProfile& b) {
  return a.span.begin < b.span.end && b.span.begin < a.span.end;
}

// Of the rows with one number, the one that was seen longest is compared.
void SetRepeatsAside(RankReport& report) {
  size_t in_other_files = 0;
  std::string example;
  bool has_several_jobs = false;
  RankRow* kept = nullptr;
  for (RankRow& row : report.rows) {
    if (kept == nullptr || kept->rank != row.rank) {
      kept = &row;
      continue;
    }
    if (row.profile.capture == kept->profile.capture) {
      has_several_jobs |= RanAtOnce(row.profile, kept->profile);
    } else if (++in_other_files == 1) {
      example = fmt::format("Rank {} is in both {} and {}", row.rank, kept->profile.file,
                            row.profile.file);
    }
    const bool is_longer = row.profile.span.length() > kept->profile.span.length();
    (is_longer ? std::exchange(kept, &row) : &row)->is_compared = false;
  }
  if (in_other_files > 0) {
    report.warnings.push_back(fmt::format(
        "{}{}. The rows count every capture, and only the longest of each rank is compared. To "
        "compare two runs, use `torchtrace diff`.",
        example, in_other_files > 1 ? fmt::format(" ({} repeats in all)", in_other_files) : ""));
  }
  if (!has_several_jobs) return;
  for (RankRow& row : report.rows) row.is_compared = false;
  report.warnings.emplace_back(
      "Processes with the same rank ran at once, so this is several jobs, and no ranks are "
      "compared. Record one job with -p.");
}

}  // namespace

RankReport NumberRanks(std::vector<RankProfile> profiles) {
  RankReport report;
  std::vector<size_t> ranks;
  for (size_t begin = 0, end = 0; begin < profiles.size(); begin = end) {
    while (end < profiles.size() && profiles[end].capture == profiles[begin].capture) ++end;
    const ProfilesOfCapture all = ProfilesOfCapture(profiles).subspan(begin, end - begin);
    for (size_t i = begin; i < end; ++i) {
      if (OnlyStartsRanks(profiles[i], all)) continue;
      ranks.push_back(i);
      report.is_numbered_by_order |= !HasOwnNumber(profiles[i], all);
    }
  }
  std::map<std::string, size_t> machines;
  for (const RankProfile& profile : profiles) machines.try_emplace(profile.host, machines.size());
  std::ranges::stable_sort(ranks, {}, [&](size_t i) {
    const RankProfile& profile = profiles[i];
    return report.is_numbered_by_order
               ? std::pair<size_t, size_t>(machines.at(profile.host), profile.process.pid)
               : std::pair<size_t, size_t>(profile.process.rank.index.value_or(0), profile.capture);
  });
  for (const size_t i : ranks) {
    const Rank rank = profiles[i].process.rank;
    const uint32_t number = report.is_numbered_by_order ? static_cast<uint32_t>(report.rows.size())
                                                        : rank.index.value_or(0);
    report.rows.push_back({std::move(profiles[i]), number});
    report.world_size = std::max({report.world_size, SaturatingAdd(number, 1U),
                                  report.is_numbered_by_order ? 0 : rank.world_size});
  }
  SetRepeatsAside(report);
  return report;
}

}  // namespace torchtrace
