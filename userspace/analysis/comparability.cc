#include "analysis/comparability.h"

#include <fmt/format.h>

#include <algorithm>

namespace torchtrace {
namespace {

using Caveats = std::vector<std::string>;

std::string_view HowTraced(const Report& report) {
  if (!report.estimated) return "traced throughout";
  return report.coverage.time.traced > 0 ? "traced in windows" : "only sampled";
}

bool BeatMayBeOff(const CaptureDiff& diff) {
  const auto goes_by_an_op = [](const Report& report) {
    return report.estimated && report.steps.source == StepSource::kModule;
  };
  const TotalChange* calls = diff.Total(TotalChange::Kind::kCalls);
  if (calls == nullptr || !calls->change.is_change()) return false;
  const auto [fewer, more] = std::minmax(calls->change.before.value, calls->change.after.value);
  return more >= 1.5 * fewer && (goes_by_an_op(diff.before.costs.capture.report) ||
                                 goes_by_an_op(diff.after.costs.capture.report));
}

void AddCaveatsOnSteps(const CaptureDiff& diff, Caveats& caveats) {
  const StepSummary& before = diff.before.costs.capture.report.steps;
  const StepSummary& after = diff.after.costs.capture.report.steps;
  if (!diff.per_step) {
    caveats.push_back(fmt::format(
        "{}, so these are the totals of each recording. They compare only if both hold the same "
        "work, such as a script from start to end. --step-on names what ends a step.",
        before.count == after.count
            ? "Neither capture has steps"
            : (before.count == 0 ? diff.before : diff.after).name + " has no steps"));
  } else if (diff.steps_go_by_different_rules()) {
    caveats.push_back(
        fmt::format("Steps go by {} in {} and by {} in {}, so a step may not be the same work. "
                    "--step-on sets one rule for both.",
                    before.marker, diff.before.name, after.marker, diff.after.name));
  } else if (BeatMayBeOff(diff)) {
    caveats.emplace_back(
        "Between windows, steps were counted by an op that the model calls. If the calls in a step "
        "should not have changed this much, one count is off. --step-on or --exact settles it.");
  }
}

void AddCaveatsOnBoth(const CaptureDiff& diff, Caveats& caveats) {
  const Report& before = diff.before.costs.capture.report;
  const Report& after = diff.after.costs.capture.report;
  if (HowTraced(before) != HowTraced(after)) {
    caveats.push_back(fmt::format(
        "{} was {} and {} was {}. Probes slow a job, and small ops most, so times differ by that "
        "too. Record both with --exact, or both with one budget.",
        diff.before.name, HowTraced(before), diff.after.name, HowTraced(after)));
  }
  if (before.coverage.has_gpu_times != after.coverage.has_gpu_times) {
    caveats.push_back(fmt::format("Only {} has kernel times, so they are not compared.",
                                  (before.coverage.has_gpu_times ? diff.before : diff.after).name));
  }
  if (before.coverage.info.host != after.coverage.info.host) {
    caveats.push_back(
        fmt::format("The captures are from {} and {}. Times compare only if those are alike.",
                    before.coverage.info.host, after.coverage.info.host));
  }
}

void AddCaveatsOnOne(const ComparedCapture& capture, bool per_step, Caveats& caveats) {
  constexpr double kNotableQueuing = 0.1;
  constexpr double kEnoughSteps = 5;
  const CaptureCosts& costs = capture.costs;
  const Report& report = costs.capture.report;
  const auto add = [&](std::string_view text) {
    caveats.push_back(fmt::format("{}: {}", capture.name, text));
  };
  if (report.ops.empty()) add("No op ran from start to end.");
  if (report.coverage.lost_events > 0) {
    add(fmt::format("The recording lost {}, so its figures may be too low.",
                    FormatCountOf(report.coverage.lost_events, "event")));
  }
  if (costs.is_rough && report.coverage.time.traced > 0)
    add("No window held a whole step, so its times are rough, and its calls and bytes unknown. "
        "Record for longer, or with --exact.");
  if (per_step && costs.steps < kEnoughSteps)
    add("With so few steps, only large changes in time stand out from noise.");
  if (costs.share_of_ops < 0.5) {
    add(fmt::format("Only {:.0f}% of its time in ops lies in the steps that are compared.",
                    100 * costs.share_of_ops));
  }
  if (costs.queued_share >= kNotableQueuing) {
    add(
        fmt::format("The job was queued behind other programs for {:.0f}% of its time, which "
                    "counts as noise.",
                    100 * costs.queued_share));
  }
  for (const std::string& warning : report.coverage.warnings) add(warning);
}

}  // namespace

std::vector<std::string> ComparabilityWarnings(const CaptureDiff& diff) {
  Caveats caveats;
  AddCaveatsOnSteps(diff, caveats);
  AddCaveatsOnBoth(diff, caveats);
  AddCaveatsOnOne(diff.before, diff.per_step, caveats);
  if (diff.after.name != diff.before.name) AddCaveatsOnOne(diff.after, diff.per_step, caveats);
  return caveats;
}

}  // namespace torchtrace
