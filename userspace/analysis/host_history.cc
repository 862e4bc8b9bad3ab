#include "analysis/host_history.h"

#include <utility>

#include "analysis/growth.h"
#include "analysis/replay.h"

namespace torchtrace {

std::span<const StackShare> LatestStacks(const ProcessHistory& history) {
  if (history.kill) return history.kill->stacks;
  return history.samples.empty() ? std::span<const StackShare>() : history.samples.back().stacks;
}

void HostHistory::Consume(const Record& record, OpenOps& ops) {
  std::visit(Overloaded{
                 [&](const OpEnter& enter) { On(enter); },
                 [&](const NodeMade& made) {
                   ProcessHistory* history = Find(made.thread.process);
                   if (history == nullptr) return;
                   NodeSite& site = history->node_sites[ops.PlaceOf(made.thread).context];
                   ++site.made;
                   latest_nodes_[made.thread] = &site;
                 },
                 [&](const ProcessStart& start) {
                   if (processes_.size() < kMaxListedProcesses)
                     processes_.try_emplace(start.process, ProcessHistory{start});
                 },
                 [&](const HostMemory& sample) { Add(sample); },
                 [&](const HeapUsage& heap) {
                   if (ProcessHistory* history = Find(heap.process)) history->heap = heap;
                 },
                 [&](const OutOfMemory& kill) {
                   if (ProcessHistory* history = Find(kill.process)) history->kill = kill;
                 },
                 [](const auto&) {},
             },
             record);
}

void HostHistory::On(const OpEnter& enter) {
  if (enter.kind != OpKind::kBackward && enter.starts_module == NameId::kNone) return;
  if (const auto latest = latest_nodes_.extract(enter.thread)) ++latest.mapped()->made_last;
  ProcessHistory* history = Find(enter.thread.process);
  if (history != nullptr && enter.forward_op != 0) ++history->node_sites[enter.context].evaluated;
}

void HostHistory::Add(const HostMemory& sample) {
  ProcessHistory* history = Find(sample.process);
  if (history == nullptr) return;
  std::vector<HostMemory>& samples = history->samples;
  // After a gap in the file, earlier ones are stated again.
  if (!samples.empty() && sample.time < samples.back().time) return;
  if (!samples.empty() &&
      sample.time == samples.back().time) {  // Two readings ended the recording.
    if (!sample.stacks.empty() || samples.back().stacks.empty()) samples.back() = sample;
    return;
  }
  AppendThinning(sample, samples);
}

ProcessHistory* HostHistory::Find(ProcessId id) {
  const auto found = processes_.find(id);
  return found != processes_.end() ? &found->second : nullptr;
}

void HostHistory::Forget(ProcessId id) {
  absl::erase_if(latest_nodes_, [&](const auto& entry) { return entry.first.process == id; });
  processes_.erase(id);
}

std::vector<ProcessHistory> HostHistory::Take() && {
  std::vector<ProcessHistory> histories;
  for (auto& [id, history] : processes_) {
    if (!history.samples.empty() || history.heap || history.kill)
      histories.push_back(std::move(history));
  }
  return histories;
}

}  // namespace torchtrace
