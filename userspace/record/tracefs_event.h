// One tracefs event: many sites of one file, and the BPF program that runs at them.
//
// Its breakpoints are in the processes that have a perf event on it. Closing the last perf event
// takes about a tenth of a second under a lock that all events share, while the breakpoints of
// those that wait their turn go on firing. So the event keeps one of its own, the anchor, which
// holds the program and probes no process. The others then open and close at once.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "record/tracefs.h"

namespace torchtrace {

class TracefsEvent {
 public:
  // `number` is new to this tracer. The sites must differ, and their payloads go into the BPF map.
  static absl::StatusOr<std::unique_ptr<TracefsEvent>> Create(const Tracefs& tracefs,
                                                              int payloads_map, uint64_t number,
                                                              const UprobeRequest& request);
  TracefsEvent(const TracefsEvent&) = delete;
  TracefsEvent& operator=(const TracefsEvent&) = delete;
  ~TracefsEvent();

  // The process has the breakpoints until the result is closed, which must be before this goes.
  absl::StatusOr<UniqueFd> OpenFor(pid_t pid) const;

  size_t site_count() const { return offsets_.size(); }

 private:
  TracefsEvent(const Tracefs& tracefs, int payloads_map, uint64_t number)
      : tracefs_(tracefs), payloads_map_(payloads_map), number_(number) {}

  std::string name() const;
  absl::Status PublishPayloads(std::span<const Site> sites);
  absl::Status Anchor(int program_fd);

  const Tracefs& tracefs_;
  int payloads_map_;
  uint64_t number_;
  uint64_t kernel_id_ = 0;
  std::vector<uint64_t> offsets_;
  UniqueFd anchor_;  // A BPF link, which holds the perf event.
};

}  // namespace torchtrace
