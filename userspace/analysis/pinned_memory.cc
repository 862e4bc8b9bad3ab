#include "analysis/pinned_memory.h"

#include <algorithm>

#include "analysis/describe.h"

namespace torchtrace {

void PinnedHistory::Consume(const Record& record, OpenOps& ops) {
  constexpr size_t kMaxBlocks = 1'000'000;
  if (const auto* start = std::get_if<ProcessStart>(&record))
    processes_[start->process].totals.pid = start->pid;
  if (const auto* end = std::get_if<ProcessEnd>(&record);
      end != nullptr && processes_[end->process].totals.peak_bytes == 0)
    processes_.erase(end->process);
  const auto* pinned = std::get_if<Pinned>(&record);
  const auto found = pinned != nullptr ? processes_.find(pinned->thread.process) : processes_.end();
  if (found == processes_.end()) return;
  auto& [totals, blocks] = found->second;
  if (const auto old = blocks.extract(pinned->address)) totals.bytes -= old.mapped().first;
  if (pinned->bytes == 0 || blocks.size() == kMaxBlocks) return;
  blocks[pinned->address] = {pinned->bytes, ops.PlaceOf(pinned->thread, pinned->context).context};
  totals.bytes += pinned->bytes;
  totals.peak_bytes = std::max(totals.peak_bytes, totals.bytes);
}

std::vector<PinnedMemory> PinnedHistory::Result(const Definitions& definitions) const {
  std::vector<PinnedMemory> result;
  for (const auto& [id, process] : processes_) {
    if (process.totals.peak_bytes == 0) continue;
    std::map<std::string, PinnedLine> by_line;
    for (const auto& [address, block] : process.blocks) {
      const std::string location = UserLocation(definitions, block.second);
      PinnedLine& line = by_line[location];
      line = {location, line.bytes + block.first, line.blocks + 1};
    }
    std::vector<PinnedLine>& lines = result.emplace_back(process.totals).lines;
    for (const auto& [location, line] : by_line) lines.push_back(line);
    std::stable_sort(lines.begin(), lines.end(),
                     [](const PinnedLine& a, const PinnedLine& b) { return a.bytes > b.bytes; });
  }
  return result;
}

}  // namespace torchtrace
