#include "capture/stream_state.h"

namespace torchtrace {

void StreamState::Update(const Record& record) {
  std::visit(Overloaded{
                 [&](const OpEnter& enter) { OpenOpsOf(enter.thread).push_back(enter); },
                 [&](const OpExit& exit) {
                   std::vector<OpEnter>& open = OpenOpsOf(exit.thread);
                   if (!open.empty()) open.pop_back();
                 },
                 [&](const CaptureInfo& info) { info_ = info; },
                 [&](const Notice& notice) { notices_.insert(notice.text); },
                 [&](const ProcessStart& start) { processes_[start.process].start = start; },
                 [&](const SourceChange& change) {
                   const auto process = processes_.find(change.process);
                   if (process == processes_.end()) return;
                   if (change.on) {
                     process->second.sources_on.insert(change.source);
                   } else {
                     process->second.sources_on.erase(change.source);
                   }
                   if (change.source == Source::kOps) ForgetOpenOps(change.process);
                 },
                 [&](const ProcessEnd& end) {
                   processes_.erase(end.process);
                   ForgetOpenOps(end.process);
                 },
                 [&](const ThreadName& named) {
                   const auto process = processes_.find(named.thread.process);
                   if (process != processes_.end())
                     process->second.thread_names[named.thread.tid] = named.name;
                 },
                 [&](const ThreadEnd& end) {
                   last_open_ = nullptr;
                   open_ops_.erase(end.thread);
                   const auto process = processes_.find(end.thread.process);
                   if (process != processes_.end())
                     process->second.thread_names.erase(end.thread.tid);
                 },
                 [&](const HostMemory& host) { Remember(host); },
                 [&](const CpuAllowance& allowance) {
                   const auto process = processes_.find(allowance.process);
                   if (process != processes_.end()) process->second.allowance = allowance;
                 },
                 [&](const Loss&) {
                   last_open_ = nullptr;
                   open_ops_.clear();
                 },
                 [](const auto&) {},
             },
             record);
}

void StreamState::Remember(const HostMemory& host) {
  constexpr size_t kMostKept = 8;
  const auto process = processes_.find(host.process);
  if (process == processes_.end()) return;
  std::vector<HostMemory>& history = process->second.history;
  history.emplace_back(host).stacks.clear();
  if (history.size() <= kMostKept) return;
  // The one whose neighbours are closest together is missed least.
  size_t spare = 1;
  const auto gap = [&](size_t i) { return history[i + 1].time - history[i - 1].time; };
  for (size_t i = 2; i + 1 < history.size(); ++i) spare = gap(i) < gap(spare) ? i : spare;
  history.erase(history.begin() + static_cast<ptrdiff_t>(spare));
}

std::vector<OpEnter>& StreamState::OpenOpsOf(ThreadId thread) {
  if (last_open_ == nullptr || last_open_->first != thread)
    last_open_ = &*open_ops_.try_emplace(thread).first;
  return last_open_->second;
}

void StreamState::ForgetOpenOps(ProcessId process) {
  last_open_ = nullptr;
  absl::erase_if(open_ops_, [&](const auto& entry) { return entry.first.process == process; });
}

void StreamState::Restate(Nanos time, RecordEncoder& encoder) const {
  if (info_) encoder.Append(*info_);
  for (const std::string& text : notices_) encoder.Append(Notice{text});
  for (const auto& [id, process] : processes_) {
    ProcessStart start = process.start;
    start.time = time;
    encoder.Append(start);
    for (const auto& [tid, name] : process.thread_names)
      encoder.Append(ThreadName{{id, tid}, name});
    for (const HostMemory& host : process.history) encoder.Append(host);
    if (process.allowance) encoder.Append(*process.allowance);
    for (const Source source : process.sources_on) {
      encoder.Append(SourceChange{.time = time, .process = id, .source = source, .on = true});
    }
  }
  for (const auto& [thread, open] : open_ops_) {
    for (OpEnter enter : open) {
      enter.time = time;
      enter.resumed = true;
      encoder.Append(enter);
    }
  }
}

}  // namespace torchtrace
