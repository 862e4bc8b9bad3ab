#include "analysis/excerpt_choice.h"

#include <algorithm>
#include <cstdlib>

namespace torchtrace {

ExcerptChooser::ExcerptChooser(const Survey& survey)
    : survey_(survey),
      steps_(StepsOf(survey.steps, survey.steps.lead)),
      replay_(*this, survey.scope),
      lead_(survey.steps.lead),
      has_calls_(steps_.size()) {}

void ExcerptChooser::Consume(const Record& record) {
  if (const auto* loss = std::get_if<Loss>(&record); loss != nullptr && open_since_) {
    CloseWindow(loss->time - loss->duration);
    open_since_ = loss->time;
  }
  if (const auto* gap = std::get_if<FileGap>(&record)) CloseWindow(gap->time);
  replay_.Consume(record);
}

void ExcerptChooser::OnProcess(const ProcessStart& start) {
  if (lead_ == ProcessId::kNone) lead_ = start.process;
  if (start.process != lead_ && !company_since_) company_since_ = start.time;
}

void ExcerptChooser::OnProcessEnd(const ProcessEnd& end) {
  if (end.process == lead_) CloseWindow(end.time);
}

void ExcerptChooser::OnSource(const SourceChange& change) {
  if (change.process != lead_ || change.source != Source::kOps) return;
  if (!change.on) return CloseWindow(change.time);
  if (!open_since_) open_since_ = change.time;
}

void ExcerptChooser::CloseWindow(Nanos time) {
  const std::optional<Nanos> since = std::exchange(open_since_, std::nullopt);
  if (!since) return;
  const Nanos begin = windows_.empty() ? *since : std::max(*since, windows_.back().end);
  if (begin < time) windows_.push_back({.begin = begin, .end = time});
}

void ExcerptChooser::OnCall(const Call& call, Callers callers) {
  if (steps_.empty()) {
    Nanos& time = op_times_[call.enter.time / kSecond].first;
    time = SaturatingAdd(time, call.self.time);
    return;
  }
  // A call's callers stand for it, unless they are labels, which may outlast a step.
  if (call.enter.thread.process != lead_ ||
      (survey_.scope.label.empty() && !callers.empty() && callers.back().kind != OpKind::kLabel))
    return;
  if (const Step* step = StepAt(steps_, call.enter.time)) has_calls_[step - steps_.data()] = true;
}

void ExcerptChooser::OnSample(const Sample& sample, const StackFacts& facts, bool /*in_window*/) {
  if (!steps_.empty() || facts.ops.empty()) return;
  Nanos& time = op_times_[sample.time / kSecond].second;
  time = SaturatingAdd(time, sample.duration());
}

ExcerptChoice ExcerptChooser::Between(ExcerptChoice::Role role, Nanos begin, Nanos end) const {
  return {.role = role, .begin = begin, .end = end, .traced = TimeInSteps(windows_, begin, end)};
}

ExcerptChoice ExcerptChooser::Of(ExcerptChoice::Role role, const Step& step) const {
  ExcerptChoice choice = Between(role, step.begin, step.end);
  choice.step = step.number;
  return choice;
}

bool ExcerptChooser::IsSeenWhole(const Step& step) const {
  const Step* listed = StepAt(steps_, step.begin);
  return listed != nullptr && has_calls_[listed - steps_.data()] &&
         IsWithinSteps(windows_, step.begin, step.end);
}

StepList ExcerptChooser::BestSeenSteps() const {
  const auto merit = [&](const Step& step) {
    const bool is_whole = IsSeenWhole(step);
    const bool is_half_seen = has_calls_[&step - steps_.data()] &&
                              TimeInSteps(windows_, step.begin, step.end) >= step.duration() / 2;
    // In a window, the steps that count as timed are those that something else made long.
    return std::tuple(is_whole, is_half_seen,
                      step.timed || (is_half_seen && survey_.coverage.is_estimated),
                      step.begin >= company_since_.value_or(0));
  };
  decltype(merit(steps_.front())) best;
  for (const Step& step : steps_) best = std::max(best, merit(step));
  StepList chosen;
  for (const Step& step : steps_) {
    if (merit(step) == best) chosen.push_back(step);
  }
  std::stable_sort(chosen.begin(), chosen.end(),
                   [](const Step& a, const Step& b) { return a.duration() < b.duration(); });
  return chosen;
}

std::optional<ExcerptChoice> ExcerptChooser::LongestWindow() const {
  const auto longest =
      std::max_element(windows_.begin(), windows_.end(),
                       [](const Step& a, const Step& b) { return a.duration() < b.duration(); });
  if (longest == windows_.end() || survey_.scope.steps) return std::nullopt;
  return Between(ExcerptChoice::Role::kLongestWindow, longest->begin, longest->end);
}

std::vector<ExcerptChoice> ExcerptChooser::Choose() const {
  using enum ExcerptChoice::Role;
  if (steps_.empty()) return WithoutSteps();
  const StepList seen = BestSeenSteps();
  const auto oddness = [&](const Step& step) {
    return std::abs(step.duration() - survey_.steps.summary.median);
  };
  const Step& typical = *std::min_element(
      seen.begin(), seen.end(), [&](auto& a, auto& b) { return oddness(a) < oddness(b); });
  const Step& slowest = survey_.steps.summary.slowest;
  std::vector<ExcerptChoice> choices = {Of(kTypicalStep, typical), Of(kSlowestStep, slowest)};
  if (!IsSeenWhole(typical)) {
    if (const std::optional<ExcerptChoice> window = LongestWindow()) choices.push_back(*window);
  } else if (!IsSeenWhole(slowest) && seen.back() != typical) {
    choices.push_back(Of(kSlowestTracedStep, seen.back()));
  }
  return choices;
}

std::vector<ExcerptChoice> ExcerptChooser::WithoutSteps() const {
  using enum ExcerptChoice::Role;
  const Nanos end = survey_.coverage.end;
  const Nanos begin = end - survey_.coverage.duration;
  std::vector<ExcerptChoice> choices;
  const auto busiest = std::max_element(op_times_.begin(), op_times_.end(),
                                        [](auto& a, auto& b) { return a.second < b.second; });
  if (busiest != op_times_.end() && end - begin > 2 * kSecond) {
    const Nanos first = std::clamp(busiest->first * kSecond, begin, end - kSecond);
    choices.push_back(Between(kBusiestSecond, first, first + kSecond));
  }
  if (begin < end) choices.push_back(Between(kWholeRecording, begin, end));
  return choices;
}

}  // namespace torchtrace
