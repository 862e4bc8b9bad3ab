// Turns the probes' events into records: hands each to its process, and marks the losses.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "absl/container/node_hash_map.h"
#include "record/process_translator.h"

namespace torchtrace {

class EventTranslator {
 public:
  EventTranslator(RecordSink& sink, Interner& names, const CallTable& calls, Notices& notices,
                  Pacing pacing = {})
      : context_{sink, names, calls, notices, std::move(pacing)} {}

  // Call it before the process has any probe, and again when it has gained code.
  void Describe(ProcessId process, const TargetInfo& target);
  // Probes go in one by one, so a process's events count only from `time`, when all were in.
  void Admit(ProcessId process, Nanos time) { processes_.at(process).Admit(time); }
  // Its later events are dropped.
  void Dismiss(ProcessId process) {
    last_ = nullptr;
    processes_.erase(process);
  }

  void Translate(std::string_view event);
  // For an event after the recording's end, which a census may still have raced with.
  void TranslateLate(std::string_view event, Nanos end);

  ProcessTranslator& Of(ProcessId process) { return processes_.at(process); }

  // `total` events have been lost in all, the latest of them before `time`.
  void NoteLosses(uint32_t total, Nanos time);
  // No event before `time` is still to come, and none was lost.
  void NoteQuiet(Nanos time) { last_time_ = std::max(last_time_, time); }

  uint64_t event_count() const { return event_count_; }

 private:
  TranslatorContext context_;
  absl::node_hash_map<ProcessId, ProcessTranslator> processes_;
  std::pair<const ProcessId, ProcessTranslator>* last_ = nullptr;
  uint64_t event_count_ = 0;
  uint32_t losses_ = 0;
  Nanos last_time_ = 0;
};

}  // namespace torchtrace
