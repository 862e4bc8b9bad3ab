#include "analysis/rank_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>
#include <set>

#include "analysis/rank_alignment.h"
#include "analysis/rank_numbering.h"
#include "base/text.h"

namespace torchtrace {
namespace {

// "rank 3", or "ranks 1, 2, 5, 8 and 12 more".
std::string ListRanks(const std::vector<uint32_t>& ranks) {
  constexpr size_t kMostListed = 8;
  const size_t listed = std::min(ranks.size(), kMostListed);
  return fmt::format(
      "rank{} {}{}", ranks.size() > 1 ? "s" : "", fmt::join(std::span(ranks).first(listed), ", "),
      listed < ranks.size() ? fmt::format(" and {} more", ranks.size() - listed) : "");
}

// Captures that have been lined up with one rank.
struct ClockGroup {
  const RankRow* reference = nullptr;
  std::map<size_t, ClockMatch> captures;
};

// Each capture is tried against a few references at most, so the time is linear in their number.
// There are a few in case the first is the odd one out.
ClockGroup LargestClockGroup(const std::vector<RankRow>& rows) {
  constexpr size_t kMostGroups = 3;
  std::map<size_t, const RankRow*> spokesmen;
  for (const RankRow& row : rows) {
    const RankRow*& spokesman = spokesmen[row.profile.capture];
    if (spokesman == nullptr || row.profile.steps.size() > spokesman->profile.steps.size())
      spokesman = &row;
  }
  std::vector<ClockGroup> groups;
  for (const RankRow& row : rows) {
    const size_t capture = row.profile.capture;
    if (spokesmen.at(capture) != &row) continue;
    const bool has_joined = std::ranges::any_of(groups, [&](ClockGroup& group) {
      const std::optional<ClockMatch> match = MatchClocks(group.reference->profile, row.profile);
      if (match) group.captures[capture] = *match;
      return match.has_value();
    });
    if (!has_joined && groups.size() < kMostGroups) groups.push_back({&row, {{capture, {}}}});
  }
  return *std::ranges::max_element(groups, {},
                                   [](const ClockGroup& group) { return group.captures.size(); });
}

// Returns the reference.
const RankRow& LineUpRanks(std::vector<RankRow>& rows) {
  const ClockGroup group = LargestClockGroup(rows);
  const RankProfile& reference = group.reference->profile;
  std::vector<std::pair<RankRow*, int64_t>> shifts;
  int64_t least_shift = 0;
  for (RankRow& row : rows) {
    const auto match = group.captures.find(row.profile.capture);
    if (match == group.captures.end()) continue;
    row.alignment = row.profile.capture == reference.capture ? Alignment::kSameCapture
                    : match->second.is_by_collectives        ? Alignment::kCollectives
                                                             : Alignment::kSteps;
    row.offset = match->second.offset;
    row.clock_error = row.profile.epoch - reference.epoch - row.offset;
    if (const std::optional<int64_t> shift = MatchSteps(reference, row.profile, row.offset)) {
      shifts.emplace_back(&row, *shift);
      least_shift = std::min(least_shift, *shift);
    }
  }
  for (const auto& [row, shift] : shifts) row->step_shift = shift - least_shift;
  return *group.reference;
}

// By the reference's clock. Nothing if it would leave out most of what was recorded.
std::optional<TimeSpan> CommonStretch(const std::vector<RankRow>& rows) {
  TimeSpan common{std::numeric_limits<Nanos>::min(), std::numeric_limits<Nanos>::max()};
  std::vector<Nanos> lengths;
  for (const RankRow& row : rows) {
    if (row.alignment == Alignment::kNone || !row.is_compared) continue;
    common.begin = std::max(common.begin, row.profile.span.begin + row.offset);
    common.end = std::min(common.end, row.profile.span.end + row.offset);
    lengths.push_back(row.profile.span.length());
  }
  if (lengths.size() < 2) return std::nullopt;
  std::ranges::sort(lengths);
  if (common.length() <= lengths[(lengths.size() - 1) / 2] / 4) return std::nullopt;
  return common;
}

Nanos MeanStepWithin(const RankProfile& profile, TimeSpan stretch) {
  Nanos time = 0;
  Nanos count = 0;
  Nanos in_steps = 0;
  for (const auto& [step, collective_end] : profile.steps) {
    const Nanos overlap = std::min(step.end, stretch.end) - std::max(step.begin, stretch.begin);
    in_steps = SaturatingAdd(in_steps, std::max<Nanos>(overlap, 0));
    // The first may have begun before the recording.
    if (overlap < step.duration() || (step.number == 0 && !step.timed)) continue;
    time = SaturatingAdd(time, step.duration());
    ++count;
  }
  // Unless older steps were forgotten, the rest of the time may be a stall, which is no step's.
  const bool has_all = profile.step_summary.count <= profile.steps.size();
  return count > 0 && (!has_all || in_steps >= stretch.length() / 3 * 2) ? time / count : 0;
}

void SumUpRank(RankRow& row, TimeSpan stretch) {
  const auto add = [](Nanos& sum, Nanos time) { sum = SaturatingAdd(sum, time); };
  for (const SlicedTimes* times : {&row.profile.thread_times, &row.profile.gpu_times}) {
    for (const auto& [key, time] : times->Sum(stretch)) {
      const RankSite& site = row.profile.sites->at(key);
      add(row.sites[site], time);
      if (times == &row.profile.thread_times) add(row.wall, time);
      if (site.kind == RankSite::Kind::kOwn) row.own.Add(site.activity, time);
      if (site.kind == RankSite::Kind::kCollective) add(row.in_collectives, time);
      if (site.kind == RankSite::Kind::kGpuWait) add(row.gpu_wait, time);
      if (site.kind == RankSite::Kind::kKernel) add(row.kernels, time);
      if (site.kind == RankSite::Kind::kCollectiveKernel) add(row.collective_kernels, time);
    }
  }
  row.mean_step = MeanStepWithin(row.profile, stretch);
}

std::set<std::string_view> FilesRunBy(const RankRow& row) {
  std::set<std::string_view> files;
  for (const auto& [site, time] : row.sites) {
    const std::string_view line = WithoutFolders(site.location);
    if (!line.empty()) files.insert(line.substr(0, line.rfind(':')));
  }
  return files;
}

// Ranks that wait for each other run the same program at the same pace.
bool SeemsOfOneJob(const RankRow& a, const RankRow& b) {
  constexpr double kMostRatio = 1.3;
  const auto [shorter, longer] = std::minmax(a.mean_step, b.mean_step);
  if (shorter > 0 && static_cast<double>(longer) > kMostRatio * static_cast<double>(shorter))
    return false;
  const std::set<std::string_view> files = FilesRunBy(a);
  return std::ranges::any_of(FilesRunBy(b), [&](auto file) { return files.contains(file); });
}

void WarnOfUnalignedRanks(const RankRow& reference, RankReport& report) {
  std::vector<uint32_t> alike;
  std::vector<uint32_t> unlike;
  for (RankRow& row : report.rows) {
    // Sharing a machine makes no job of processes that have no ranks to show for it.
    const bool is_in_doubt =
        row.alignment == Alignment::kNone || (report.is_numbered_by_order && &row != &reference &&
                                              row.alignment == Alignment::kSameCapture);
    if (!is_in_doubt || !row.is_compared) continue;
    row.is_compared = SeemsOfOneJob(reference, row);
    if (!row.is_compared) unlike.push_back(row.rank);
    if (row.is_compared && row.alignment == Alignment::kNone) alike.push_back(row.rank);
  }
  if (!alike.empty()) {
    report.warnings.push_back(fmt::format(
        "No collectives of {} could be matched with rank {}'s, so the figures may be of different "
        "steps. Record all ranks at once, for more steps, and with a budget above 0.",
        ListRanks(alike), reference.rank));
  }
  if (!unlike.empty()) {
    report.warnings.push_back(
        fmt::format("The program or the pace of {} is not rank {}'s. That seems "
                    "another job or another phase, and is not compared.",
                    ListRanks(unlike), reference.rank));
  }
}

}  // namespace

double RankReport::WaitingShare(const RankRow& row) const {
  // A GPU's collective is a kernel that runs until the last rank has joined. With no kernel times,
  // all that shows of it is that the host waits longer for its GPU.
  return std::min(
      row.ShareOf(has_collective_kernels ? row.collective_kernels
                                         : SaturatingAdd(row.in_collectives, row.gpu_wait)),
      1.0);
}

StepShifts RankReport::StepShiftsOf(size_t capture) const {
  StepShifts shifts;
  for (const RankRow& row : rows) {
    if (row.profile.capture == capture) shifts[row.profile.process.process] = row.step_shift;
  }
  return shifts;
}

RankReport BuildRankReport(std::vector<RankProfile> profiles) {
  RankReport report = NumberRanks(std::move(profiles));
  if (report.rows.empty()) return report;
  const RankRow& reference = LineUpRanks(report.rows);
  const std::optional<TimeSpan> common = CommonStretch(report.rows);
  for (RankRow& row : report.rows) {
    SumUpRank(row, common && row.alignment != Alignment::kNone && row.is_compared
                       ? TimeSpan{common->begin - row.offset, common->end - row.offset}
                       : row.profile.span);
  }
  WarnOfUnalignedRanks(reference, report);
  if (common) report.common_time = common->length();
  report.has_collective_kernels = std::ranges::all_of(report.rows, [](const RankRow& row) {
    return !row.is_compared || row.collective_kernels > 0;
  });
  return report;
}

}  // namespace torchtrace
