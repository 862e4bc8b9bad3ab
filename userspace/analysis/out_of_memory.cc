#include "analysis/out_of_memory.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/growth.h"
#include "analysis/host_advice.h"
#include "analysis/line_shares.h"
#include "analysis/part.h"

namespace torchtrace {
namespace {

// The lines that grew in the last seconds. Returns their rate.
double AddLastGrowth(const ProcessHistory& history, const OutOfMemory& kill,
                     const Definitions& definitions, Finding& finding) {
  const HostMemory* before = nullptr;
  for (const HostMemory& sample : history.samples) {
    if (sample.time <= kill.time - kSecond && (before == nullptr || !sample.stacks.empty()))
      before = &sample;
  }
  const Nanos duration =
      std::max<Nanos>(kill.time - (before != nullptr ? before->time : history.process.time), 1);
  const std::vector<LineShare> lines = LineShares(
      definitions, kill.stacks, [](const StackShare&) { return true; },
      before != nullptr ? before->stacks : std::span<const StackShare>());
  for (size_t i = 0; i < std::min(lines.size(), kListedLines); ++i) {
    if (lines[i].bytes < lines[0].bytes / 20) break;
    if (finding.location.empty()) finding.location = lines[i].location;
    finding.evidence.push_back(fmt::format("In the last {}, about {} came in at {}",
                                           FormatDuration(duration), FormatEstimate(lines[i].bytes),
                                           LineOrNone(lines[i])));
  }
  return Growth{SumOf(lines), duration}.per_second();
}

}  // namespace

Finding ExplainKill(const ProcessHistory& history, const OutOfMemory& kill,
                    const Definitions& definitions, const TensorEvidence& tensors,
                    const std::vector<Finding>& causes) {
  const ProcessStart& victim = history.process;
  Finding finding{
      .kind = std::string(kOutOfMemoryKind),
      .pid = victim.pid,
      .summary = fmt::format("The kernel killed PID {} ({}) when {}", victim.pid, victim.command,
                             kill.limit.bytes == 0
                                 ? "the machine, or a cgroup that cannot be seen, ran out of memory"
                                 : fmt::format("the cgroup {} reached its limit of {}",
                                               kill.limit.cgroup, FormatBytes(kill.limit.bytes))),
      .advice = std::string(advice::kOutOfMemory)};
  if (!history.samples.empty()) {
    std::vector<std::string> parts;
    parts.reserve(kParts.size());
    for (const PartName& name : kParts)
      parts.push_back(fmt::format("{} {}", name.words,
                                  FormatBytes(history.samples.back().breakdown.pss[name.part])));
    finding.evidence.push_back(fmt::format("{} before, it held: {}",
                                           FormatDuration(kill.time - history.samples.back().time),
                                           fmt::join(parts, ", ")));
  }
  const double recent_rate = AddLastGrowth(history, kill, definitions, finding);
  if (tensors.largest_bytes > kill.limit.bytes / 4 && kill.limit.bytes > 0) {
    finding.location = tensors.largest_location;
    finding.evidence.push_back(fmt::format("One tensor of {} was made at {}",
                                           FormatBytes(tensors.largest_bytes), finding.location));
  } else if (!causes.empty() && !causes[0].location.empty()) {
    finding.location = causes[0].location;
  }
  for (const Finding& cause : causes) finding.bytes_per_second += cause.bytes_per_second;
  if (causes.empty()) finding.bytes_per_second = recent_rate;
  return finding;
}

}  // namespace torchtrace
