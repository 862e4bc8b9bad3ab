// Turns the probes' events into records. Stack pointers end here: they pair each exit with its
// entry, and tell which calls an exception passed through.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "bpf/events.h"
#include "capture/records.h"

namespace torchtrace {

class EventTranslator {
 public:
  explicit EventTranslator(RecordSink& sink) : sink_(sink) {}

  // Probes go in one by one, so a process's events count only from `time`, when all were in.
  void Admit(ProcessId process, Nanos time);
  // Its later events are dropped.
  void Dismiss(ProcessId process);

  void Translate(std::string_view event);

  // `total` events have been lost in all, the latest of them before `time`.
  void NoteLosses(uint32_t total, Nanos time);
  // No event before `time` is still to come, and none was lost.
  void NoteQuiet(Nanos time) { last_time_ = std::max(last_time_, time); }

  uint64_t event_count() const { return event_count_; }

 private:
  struct Frame {
    uint64_t stack_pointer;  // At entry, where it points at the return address.
    NameId name;
  };
  struct Thread {
    std::vector<Frame> frames;
    Nanos last_time = 0;
    uint64_t requested_bytes = 0;
  };
  struct Process {
    Nanos admitted = 0;
    absl::flat_hash_map<uint32_t, Thread> threads;
    absl::flat_hash_map<uint64_t, uint64_t> block_sizes;
  };
  // Where and when an event happened.
  struct Origin {
    Nanos time;
    ThreadId id;
    Process& process;
    Thread& thread;
  };

  void OnEnter(const Origin& origin, const CallEvent& event);
  void OnExit(const Origin& origin, const CallEvent& event);
  void OnAlloc(const Origin& origin, uint64_t address, uint64_t bytes);
  void OnFree(const Origin& origin, uint64_t address);
  // Ends the calls whose return address lies below `limit`: their frames are gone.
  void Unwind(const Origin& origin, uint64_t limit, Ending ending);

  RecordSink& sink_;
  absl::node_hash_map<ProcessId, Process> processes_;
  uint64_t event_count_ = 0;
  uint64_t last_op_id_ = 0;
  size_t tracked_blocks_ = 0;
  uint32_t losses_ = 0;
  Nanos last_time_ = 0;
};

}  // namespace torchtrace
