#include "analysis/pool_exhaustion.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "analysis/line_shares.h"

namespace torchtrace {
namespace {

std::string_view AdviceFor(const TimelinePoint& point) {
  const Moment& moment = point.moment;
  if (moment.reserved_bytes > moment.bytes &&
      moment.reserved_bytes - moment.bytes > moment.refused_bytes)
    return "The allocator had that much free, but in pieces. Set "
           "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or keep shapes the same from step to "
           "step.";
  if (moment.refused_bytes > moment.bytes)
    return "The request is larger than all that was alive. Check the shapes at that line, and do "
           "its work in chunks. If it is modest, another process holds the GPU's memory.";
  const uint64_t of_model = point.bytes[Category::kParameter] + point.bytes[Category::kGradient] +
                            point.bytes[Category::kOptimizerState];
  if (of_model > moment.bytes / 2)
    return "The model and its optimizer hold the most. Shard them, as FSDP does, or keep them in "
           "fewer bits.";
  return "Let go of the tensors above that are no longer needed, use a smaller batch or activation "
         "checkpointing, and run inference under torch.no_grad().";
}

}  // namespace

Finding ExplainRefusal(const MemoryReport& report, const DeviceMemory& device) {
  const TimelinePoint& point = device.timeline[device.refusal_index];
  const Moment& moment = point.moment;
  Finding finding{
      .kind = std::string(kOutOfMemoryKind),
      .pid = device.process.pid,
      .location = UserLocation(report.definitions, moment.context),
      .summary = fmt::format(
          "{} ran out of memory{}: {} was asked for, with {} allocated and {} reserved",
          NameOf(device.device),
          device.refusals > 1 ? fmt::format(" {} times, the last", FormatCount(device.refusals))
                              : "",
          FormatBytes(moment.refused_bytes), FormatBytes(moment.bytes),
          FormatBytes(moment.reserved_bytes)),
      .advice = std::string(AdviceFor(point))};
  std::vector<std::string> held;
  for (const Category category : kCategories) {
    if (point.bytes[category] > 0)
      held.push_back(fmt::format("{} {}", NameOf(category), FormatBytes(point.bytes[category])));
  }
  if (!held.empty())
    finding.evidence.push_back(fmt::format("Alive then: {}", fmt::join(held, ", ")));
  const std::vector<Share> lines = report.ByLine(device.at_refusal);
  for (const Share& line : std::span(lines).first(std::min(lines.size(), kListedLines))) {
    finding.evidence.push_back(
        fmt::format("{} in {} {}", FormatBytes(line.bytes), FormatCountOf(line.storages, "storage"),
                    line.name.empty() ? "not seen being made" : "made at " + line.name));
  }
  return finding;
}

}  // namespace torchtrace
