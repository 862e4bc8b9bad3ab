#include "record/event_translator.h"

namespace torchtrace {

void EventTranslator::Describe(ProcessId process, const TargetInfo& target) {
  processes_.try_emplace(process, process, target, context_).first->second.Describe(target);
}

void EventTranslator::Translate(std::string_view event) {
  const auto header = ValueAt<EventHeader>(event, 0);
  const auto time = static_cast<Nanos>(header.time);
  NoteLosses(header.losses, time);
  NoteQuiet(time);
  if (const auto id = static_cast<ProcessId>(header.process); !last_ || last_->first != id) {
    const auto process = processes_.find(id);
    if (process == processes_.end()) return;
    last_ = &*process;
  }
  if (last_->second.Translate(header, event)) ++event_count_;
}

void EventTranslator::TranslateLate(std::string_view event, Nanos end) {
  const auto header = ValueAt<EventHeader>(event, 0);
  const auto process = processes_.find(static_cast<ProcessId>(header.process));
  if (process != processes_.end()) process->second.TranslateLate(header, event, end);
}

void EventTranslator::NoteLosses(uint32_t total, Nanos time) {
  // The count wraps, and an event that waited for its place in the ring carries an old one.
  const auto newly_lost = static_cast<int32_t>(total - losses_);
  if (newly_lost <= 0) return;
  losses_ = total;
  const Nanos since = std::min(last_time_, time);
  context_.sink.Consume(
      Loss{.time = time, .duration = time - since, .events = static_cast<uint64_t>(newly_lost)});
  NoteQuiet(time);
  for (auto& [id, process] : processes_) process.OnLoss();
}

}  // namespace torchtrace
