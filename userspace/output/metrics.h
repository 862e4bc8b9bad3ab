// The agent's /metrics. docs/serve.md lists them.
#pragma once

#include <map>
#include <span>
#include <string>
#include "analysis/live_figures.h"

namespace torchtrace {

// Read at the moment of a scrape, which is cheap where a breakdown is not.
struct MemoryRoom {
  uint64_t resident_bytes = 0;  // Anonymous and shared.
  MemoryLimit limit;            // With no cgroup, the machine's.
};

struct AgentFigures {
  double budget = 0;
  Nanos cpu_time = 0;
  uint64_t resident_bytes = 0;
  uint64_t processes = 0;
  uint64_t lost_events = 0;
  uint64_t dropped_gpu_records = 0;
  uint64_t warnings = 0;
  uint64_t oom_kills = 0;
  uint64_t saved_captures = 0;
  uint64_t renewals = 0;
  bool is_recording = false;  // The flight recorder.
};

// `rooms` are by PID.
std::string FormatMetrics(const AgentFigures& agent, std::span<const LiveFigures> processes,
                          const std::map<uint32_t, MemoryRoom>& rooms);

}  // namespace torchtrace
