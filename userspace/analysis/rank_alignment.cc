#include "analysis/rank_alignment.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace torchtrace {
namespace {

// The same event again and again. Nothing for one whose time was not seen.
using EventSeries = std::vector<std::optional<Nanos>>;

EventSeries StepEndsOf(const RankProfile& rank) {
  EventSeries series;
  for (const RankStep& step : rank.steps) series.emplace_back(step.step.end);
  return series;
}

EventSeries LastCollectivesOf(const RankProfile& rank) {
  EventSeries series;
  for (const RankStep& step : rank.steps) series.push_back(step.collective_end);
  return series;
}

EventSeries CollectivesOf(const RankProfile& rank) {
  return {rank.collective_ends.begin(), rank.collective_ends.end()};
}

EventSeries CollectiveKernelsOf(const RankProfile& rank) {
  return {rank.collective_kernel_ends.begin(), rank.collective_kernel_ends.end()};
}

// For each pair, a[i + shift] less b[i].
std::vector<Nanos> PairedDifferences(const EventSeries& a, const EventSeries& b, int64_t shift) {
  constexpr size_t kMostPairs = 512;
  std::vector<Nanos> differences;
  const int64_t end = std::min(std::ssize(b), std::ssize(a) - shift);
  for (int64_t i = std::max<int64_t>(-shift, 0); i < end && differences.size() < kMostPairs; ++i) {
    const std::optional<Nanos>& ours = a[i + shift];
    const std::optional<Nanos>& theirs = b[i];
    if (ours && theirs) differences.push_back(*ours - *theirs);
  }
  return differences;
}

int64_t MiddleOf(std::vector<int64_t> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

// Under the right pairing the difference stays the same from pair to pair. Each pairing is scored
// by the mean logarithm of its changes, so that a few stalls of one rank weigh little.
std::optional<int64_t> BestPairing(const EventSeries& a, const EventSeries& b) {
  constexpr size_t kFewestPairs = 5;
  constexpr double kNoise = 10.0 * kMicrosecond;
  // 2.5 standard deviations of the logarithm of a normal error.
  constexpr double kDoubt = 2.8;
  struct Pairing {
    int64_t shift = 0;
    double at_most = std::numeric_limits<double>::infinity();  // Its score, with the doubt.
    double doubt = 0;
  };
  Pairing best;
  double rival = best.at_most;
  std::vector<double> scores;
  for (int64_t shift = -std::ssize(b); shift < std::ssize(a); ++shift) {
    const std::vector<Nanos> differences = PairedDifferences(a, b, shift);
    if (differences.size() < 2) continue;
    double sum = 0;
    for (size_t i = 1; i < differences.size(); ++i)
      sum += std::log(std::abs(static_cast<double>(differences[i] - differences[i - 1])) + kNoise);
    const auto changes = static_cast<double>(differences.size() - 1);
    scores.push_back(sum / changes);
    if (differences.size() < kFewestPairs) continue;
    const double doubt = kDoubt / std::sqrt(changes);
    Pairing pairing{shift, scores.back() + doubt, doubt};
    if (pairing.at_most < best.at_most) std::swap(pairing, best);
    rival = std::min(rival, pairing.at_most);
  }
  if (scores.empty()) return std::nullopt;
  // It must beat chance too, which counts where there are few rivals.
  std::ranges::sort(scores);
  rival = std::min(rival, scores[scores.size() / 2]);
  return best.at_most + best.doubt < rival ? std::optional(best.shift) : std::nullopt;
}

std::optional<ClockMatch> MatchSeries(const EventSeries& a, const EventSeries& b) {
  const std::optional<int64_t> shift = BestPairing(a, b);
  if (!shift) return std::nullopt;
  return ClockMatch{MiddleOf(PairedDifferences(a, b, *shift))};
}

// Between windows only some of a rank's waits are sampled, and the steps say which are the same.
std::optional<ClockMatch> MatchThroughSteps(const RankProfile& a, const RankProfile& b) {
  constexpr size_t kFewestCollectives = 3;
  constexpr Nanos kSpreadsInAStep = 20;
  const std::optional<int64_t> shift = BestPairing(StepEndsOf(a), StepEndsOf(b));
  if (!shift) return std::nullopt;
  std::vector<Nanos> differences =
      PairedDifferences(LastCollectivesOf(a), LastCollectivesOf(b), *shift);
  if (differences.size() >= kFewestCollectives) {
    const Nanos offset = MiddleOf(differences);
    for (Nanos& difference : differences) difference = std::abs(difference - offset);
    if (MiddleOf(differences) < a.step_summary.median / kSpreadsInAStep) return ClockMatch{offset};
  }
  return ClockMatch{MiddleOf(PairedDifferences(StepEndsOf(a), StepEndsOf(b), *shift)), false};
}

// For each step of b's whose event has one of a's within `reach`, the difference of their numbers.
std::vector<int64_t> NumberDifferences(const RankProfile& a, const RankProfile& b,
                                       EventSeries (*events_of)(const RankProfile&), Nanos offset,
                                       Nanos reach) {
  std::map<Nanos, uint64_t> numbers;
  size_t i = 0;
  for (const std::optional<Nanos>& time : events_of(a)) {
    if (time) numbers[*time] = a.steps[i].step.number;
    ++i;
  }
  std::vector<int64_t> differences;
  i = 0;
  for (const std::optional<Nanos>& time : events_of(b)) {
    const uint64_t number = b.steps[i++].step.number;
    if (!time) continue;
    const Nanos wanted = *time + offset;
    auto nearest = numbers.lower_bound(wanted);
    if (nearest != numbers.begin() &&
        (nearest == numbers.end() || wanted - std::prev(nearest)->first < nearest->first - wanted))
      --nearest;
    if (nearest != numbers.end() && std::abs(nearest->first - wanted) <= reach)
      differences.push_back(static_cast<int64_t>(nearest->second - number));
  }
  return differences;
}

}  // namespace

std::optional<ClockMatch> MatchClocks(const RankProfile& reference, const RankProfile& other) {
  for (const auto events_of : {CollectiveKernelsOf, LastCollectivesOf}) {
    if (const auto match = MatchSeries(events_of(reference), events_of(other))) return match;
  }
  if (const auto match = MatchThroughSteps(reference, other)) return match;
  return MatchSeries(CollectivesOf(reference), CollectivesOf(other));
}

std::optional<int64_t> MatchSteps(const RankProfile& reference, const RankProfile& other,
                                  Nanos offset) {
  constexpr size_t kFewestVotes = 3;
  const Nanos step = reference.step_summary.median;
  std::vector<int64_t> votes =
      NumberDifferences(reference, other, LastCollectivesOf, offset, step / 4);
  if (votes.size() < kFewestVotes)
    votes = NumberDifferences(reference, other, StepEndsOf, offset, step / 2);
  return votes.empty() ? std::nullopt : std::optional(MiddleOf(votes));
}

}  // namespace torchtrace
