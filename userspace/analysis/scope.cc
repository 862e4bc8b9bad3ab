#include "analysis/scope.h"

#include <fmt/format.h>

#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/saturating.h"

namespace torchtrace {
namespace {

uint64_t CycleLength(const Schedule& schedule) {
  return uint64_t{schedule.wait} + schedule.warmup + schedule.active;
}

// The cycle in which the step is active, if it is.
std::optional<uint64_t> ActiveCycle(const Schedule& schedule, uint64_t step) {
  if (schedule.active == 0) return 0;
  const std::optional<uint64_t> length = LengthOf(schedule);
  if (step < schedule.skip_first || (length && step >= *length)) return std::nullopt;
  step -= schedule.skip_first;
  if (step % CycleLength(schedule) < uint64_t{schedule.wait} + schedule.warmup) return std::nullopt;
  return step / CycleLength(schedule);
}

uint64_t ShiftOf(const StepShifts& shifts, ProcessId process) {
  const auto shift = shifts.find(process);
  return shift != shifts.end() ? shift->second : 0;
}

absl::Status NoStepSelected(const StepSummary& all, uint64_t first) {
  if (all.count > 0) {
    return Problem(
        absl::StatusCode::kOutOfRange,
        fmt::format("no step is selected: the capture has steps {} to {}", first,
                    first + all.count - all.uncounted - 1),
        "Give --steps within those and active under any --schedule, or record for longer.");
  }
  return Problem(
      absl::StatusCode::kNotFound,
      all.marker.empty()
          ? "the capture has no optimizer step, DataLoader batch or module call to find steps by"
          : fmt::format("no call of '{}' ended in the capture", all.marker),
      "Use --step-on to name a label or op that ends each step, as the table spells it.");
}

}  // namespace

absl::StatusOr<StepRange> ParseStepRange(std::string_view text) {
  const std::vector<std::string> ends = absl::StrSplit(std::string(text), ':');
  StepRange range;
  bool valid = !text.empty() && ends.size() <= 2 &&
               (ends[0].empty() || absl::SimpleAtoi(ends[0], &range.first));
  if (ends.size() == 1) range.limit = range.first + 1;
  if (ends.size() == 2 && !ends[1].empty()) valid &= absl::SimpleAtoi(ends[1], &range.limit);
  if (valid && range.first < range.limit) return range;
  return Problem(absl::StatusCode::kInvalidArgument,
                 fmt::format("'{}' is not a range of steps", text),
                 "Steps count from 0. 2:5 is steps 2, 3 and 4; 2: and :5 and 2 work too.");
}

absl::StatusOr<Schedule> ParseSchedule(std::string_view text) {
  const auto invalid = [](const std::string& cause) {
    return Problem(
        absl::StatusCode::kInvalidArgument, cause,
        "Write it as skip_first=5,wait=1,warmup=1,active=3,repeat=2. Only active is needed.");
  };
  Schedule schedule;
  std::map<std::string, uint32_t*> unset = {{"skip_first", &schedule.skip_first},
                                            {"wait", &schedule.wait},
                                            {"warmup", &schedule.warmup},
                                            {"active", &schedule.active},
                                            {"repeat", &schedule.repeat}};
  for (const std::string& part : std::vector<std::string>(absl::StrSplit(std::string(text), ','))) {
    const std::pair<std::string, std::string> setting =
        absl::StrSplit(part, absl::MaxSplits('=', 1));
    const auto field = unset.extract(std::string(absl::StripAsciiWhitespace(setting.first)));
    if (!field) return invalid(fmt::format("'{}' is unknown or repeated", setting.first));
    if (!absl::SimpleAtoi(setting.second, field.mapped())) {
      return invalid(fmt::format("'{}' does not give a number of steps", part));
    }
  }
  if (schedule.active == 0) return invalid("the schedule has no active step");
  return schedule;
}

std::optional<uint64_t> LengthOf(const Schedule& schedule) {
  if (schedule.active == 0 || schedule.repeat == 0) return std::nullopt;
  return SaturatingAdd<uint64_t>(schedule.skip_first,
                                 SaturatingMultiply(CycleLength(schedule), schedule.repeat));
}

FoundSteps ShiftSteps(FoundSteps found, const StepShifts& shifts) {
  for (auto& [process, steps] : found.by_process) {
    for (Step& step : steps) step.number += ShiftOf(shifts, process);
  }
  for (Step& step : found.recent) step.number += ShiftOf(shifts, found.lead);
  found.summary.slowest.number += ShiftOf(shifts, found.lead);
  return found;
}

absl::StatusOr<FoundSteps> SelectSteps(FoundSteps found, const Schedule& schedule, StepRange range,
                                       const StepShifts& shifts) {
  for (auto& [process, steps] : found.by_process) {
    StepList selected;
    for (Step step : steps) {
      const std::optional<uint64_t> cycle = ActiveCycle(schedule, step.number);
      step.number += ShiftOf(shifts, process);
      if (!cycle || step.number < range.first || step.number >= range.limit) continue;
      step.cycle = *cycle;
      selected.push_back(step);
    }
    steps = std::move(selected);
  }
  StepStatistics statistics;
  for (const Step& step : StepsOf(found, found.lead)) statistics.Add(step);
  if (statistics.count() == 0) return NoStepSelected(found.summary, ShiftOf(shifts, found.lead));
  const StepList& selected = StepsOf(found, found.lead);
  found.recent.assign(
      selected.end() - static_cast<ptrdiff_t>(std::min(selected.size(), kRecentSteps)),
      selected.end());
  found.summary = statistics.Summarize(found.summary.source, found.summary.marker);
  return found;
}

const StepList& StepsOf(const FoundSteps& found, ProcessId process) {
  static const StepList none;
  auto steps = found.by_process.find(process);
  if (steps == found.by_process.end()) steps = found.by_process.find(found.lead);
  return steps != found.by_process.end() ? steps->second : none;
}

}  // namespace torchtrace
