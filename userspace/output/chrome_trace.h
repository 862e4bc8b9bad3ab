// A Chrome trace in Kineto's dialect, written as the calls come.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "analysis/memory_report.h"
#include "analysis/query.h"
#include "analysis/timeline.h"
#include "output/byte_stream.h"

namespace torchtrace {

// Which part of a job a trace is.
struct TracePart {
  size_t rank = 0;
  size_t world_size = 1;
  std::optional<uint64_t> cycle;  // Only its steps are marked, if given.
};

class ChromeTrace {
 public:
  // The survey, the timeline and the stream must outlive the trace.
  ChromeTrace(const Survey& survey, const Timeline& timeline, TracePart part, ByteStream& out);

  void Add(const TimelineCall& entry);
  void Add(const TimelineWork& entry);
  // An allocation or a free, as torch.profiler's "[memory]" event.
  void Add(const ProcessStart& process, const Moment& moment);
  // A counter track of the bytes in each category.
  void AddCounters(const DeviceMemory& device);
  // Adds the steps and the names of threads and processes, and closes the JSON.
  void Finish();

 private:
  struct Thread {
    uint64_t calls = 0;
    bool straddles_steps = false;  // One of its calls neither lies in a step nor holds it.
  };
  struct Process {
    std::map<uint32_t, Thread> threads;
    bool marks_own_steps = false;  // It runs torch.profiler too.
  };
  struct Track {
    uint32_t pid = 0;
    uint32_t tid = 0;
  };
  // A context's arguments, as JSON members.
  struct Place {
    std::string line_and_module;
    std::string stack;
  };

  void AddFlow(const Slice& forward, const Slice& backward);
  void AddFlowEnd(std::string_view phase, std::string_view kind, uint64_t id, Track track,
                  Nanos time);
  // Each process has its own run of CUPTI's ids, and may call any device 0.
  uint64_t FlowIdOf(ProcessId process, uint32_t correlation);
  Track TrackOf(const GpuWork& work);
  void AddSteps(ProcessId id, const Process& process);
  void AddSlice(std::string_view category, std::string_view quoted_name, Track track, Nanos begin,
                Nanos end, std::string_view arguments);
  void AddName(std::string_view what, Track track, std::string_view name);
  void AddEvent(std::string_view members);

  std::string ArgumentsOf(const TimelineCall& entry);
  const std::string& QuotedName(NameId name);
  const Place& PlaceOf(ContextId context);
  Track TrackOf(ThreadId thread) const;
  std::string Timestamp(Nanos time) const;

  const Survey& survey_;
  const Timeline& timeline_;
  TracePart part_;
  ByteStream& out_;
  bool has_events_ = false;
  uint64_t last_number_ = 0;
  uint64_t graph_flows_ = 0;
  std::map<ProcessId, Process> processes_;
  std::map<ProcessId, uint64_t> gpu_processes_;  // Numbered from 0.
  std::set<std::pair<uint32_t, uint32_t>> gpu_tracks_;
  // Definitions are put in JSON once, however many calls use them.
  absl::flat_hash_map<NameId, std::string> quoted_names_;
  absl::flat_hash_map<InputsId, std::string> input_members_;
  absl::flat_hash_map<ContextId, Place> places_;
};

// All the survey's scope as one trace. Returns the count of calls, and writes nothing if it is 0.
absl::StatusOr<uint64_t> WriteChromeTrace(const Survey& survey, CaptureSource source,
                                          ByteStream& out);

}  // namespace torchtrace
