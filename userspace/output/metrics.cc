#include "output/metrics.h"

#include <fmt/format.h>

#include "analysis/part.h"
#include "output/exposition.h"

namespace torchtrace {
namespace {

namespace family {

constexpr std::string_view kCounter = "counter";
constexpr std::string_view kGauge = "gauge";

constexpr MetricFamily kStep{"step_duration_seconds", "histogram", "The steps that were timed."};
constexpr MetricFamily kActivity{"activity_seconds_total", kCounter,
                                 "Sampled wall time of the thread that drives the process."};
constexpr MetricFamily kOp{"op_seconds_total", kCounter, "Sampled self time of the top ops."};
constexpr MetricFamily kTensors{"tensor_bytes", kGauge, "Live tensors at the last census."};
constexpr MetricFamily kCensusAge{"census_age_seconds", kGauge, "The time since the last census."};
constexpr MetricFamily kHost{"host_memory_bytes", kGauge, "PSS by part, at the last breakdown."};
constexpr MetricFamily kBreakdownAge{"breakdown_age_seconds", kGauge,
                                     "The time since the last breakdown."};
constexpr MetricFamily kResident{"resident_bytes", kGauge, "Resident anonymous and shared memory."};
constexpr MetricFamily kLimit{"memory_limit_bytes", kGauge,
                              "The cgroup limit with the least room, or the machine's memory."};
constexpr MetricFamily kLimitUsed{"memory_limit_used_bytes", kGauge,
                                  "What all processes hold of that limit, less the page cache."};
constexpr MetricFamily kGpuTime{"gpu_seconds_total", kCounter, "Work on the GPU, from the shim."};
constexpr MetricFamily kKernel{"gpu_kernel_seconds_total", kCounter, "Time of the top kernels."};
constexpr MetricFamily kReserved{"gpu_reserved_bytes", kGauge,
                                 "What the caching allocator held when it was last seen."};
constexpr MetricFamily kRefusals{"gpu_out_of_memory_total", kCounter,
                                 "Requests that the caching allocator refused."};
constexpr MetricFamily kFinding{"finding", kGauge, "1 for as long as a finding holds."};
constexpr MetricFamily kLostTime{"finding_time_ratio", kGauge,
                                 "The share of a thread's time that a finding costs."};
constexpr MetricFamily kGrowth{"finding_growth_bytes_per_second", kGauge,
                               "How fast the memory of a finding grows."};
constexpr MetricFamily kOverhead{"overhead_seconds_total", kCounter,
                                 "By how much tracing is estimated to have held the process up."};
constexpr MetricFamily kTraced{"traced_seconds_total", kCounter, "Time in exact windows."};

}  // namespace family

double InSeconds(Nanos time) { return static_cast<double>(time) / kSecond; }

class ProcessMetrics {
 public:
  ProcessMetrics(const LiveFigures& figures, Exposition& out) : figures_(figures), out_(out) {}

  void AddTimes() {
    if (figures_.steps) AddSteps(*figures_.steps);
    // With no samples, zeros would say that it never waits.
    for (size_t i = 0; i < kActivityCount && figures_.activity.total() > 0; ++i) {
      const auto activity = static_cast<Activity>(i);
      Add(family::kActivity, {{"activity", std::string(KeyOf(activity))}},
          InSeconds(figures_.activity[activity]));
    }
    for (const auto& [op, time] : figures_.ops) Add(family::kOp, {{"op", op}}, InSeconds(time));
    Add(family::kOverhead, {}, InSeconds(figures_.overhead));
    Add(family::kTraced, {}, InSeconds(figures_.traced));
  }

  void AddMemory() {
    for (const auto& [device, bytes] : figures_.tensors) {
      for (const Category category : kCategories) {
        Add(family::kTensors,
            {{"device", NameOf(device)}, {"category", std::string(NameOf(category))}},
            bytes[category]);
      }
    }
    if (figures_.census_age) Add(family::kCensusAge, {}, InSeconds(*figures_.census_age));
    if (!figures_.breakdown) return;
    Add(family::kBreakdownAge, {}, InSeconds(figures_.breakdown_age));
    for (const PartName& name : kParts)
      Add(family::kHost, {{"part", std::string(name.key)}}, figures_.breakdown->pss[name.part]);
  }

  void AddRoom(const MemoryRoom& room) {
    Add(family::kResident, {}, room.resident_bytes);
    const MetricLabels scope = {{"scope", room.limit.cgroup.empty() ? "machine" : "cgroup"},
                                {"cgroup", room.limit.cgroup}};
    Add(family::kLimit, scope, room.limit.bytes);
    Add(family::kLimitUsed, scope, room.limit.used_bytes);
  }

  void AddGpus() {
    for (const auto& [device, gpu] : figures_.gpus) {
      const std::string name = NameOf(device);
      for (const auto& [kind, time] : gpu.work)
        Add(family::kGpuTime, {{"device", name}, {"kind", std::string(NameOf(kind))}},
            InSeconds(time));
      if (gpu.reserved_bytes) Add(family::kReserved, {{"device", name}}, *gpu.reserved_bytes);
      Add(family::kRefusals, {{"device", name}}, gpu.refusals);
    }
    for (const auto& [kernel, time] : figures_.kernels)
      Add(family::kKernel, {{"kernel", kernel}}, InSeconds(time));
  }

  void AddFindings() {
    for (const Finding& finding : figures_.findings) {
      const MetricLabels labels = {{"kind", finding.kind}, {"location", finding.location}};
      Add(family::kFinding, labels, 1);
      if (finding.share > 0) Add(family::kLostTime, labels, finding.share);
      if (finding.bytes_per_second > 0) Add(family::kGrowth, labels, finding.bytes_per_second);
    }
  }

 private:
  void AddSteps(const StepHistogram& steps) {
    uint64_t count = 0;
    for (size_t i = 0; i < steps.counts.size(); ++i) {
      const auto& bounds = StepHistogram::kBounds;
      Add(family::kStep, {{"le", i < bounds.size() ? fmt::to_string(bounds.at(i)) : "+Inf"}},
          count += steps.counts.at(i), "_bucket");
    }
    Add(family::kStep, {}, InSeconds(steps.sum), "_sum");
    Add(family::kStep, {}, count, "_count");
  }

  template <typename Number>
  void Add(const MetricFamily& metric, const MetricLabels& more, Number value,
           std::string_view suffix = {}) {
    const ProcessLabels& own = figures_.labels;
    MetricLabels labels = {{"pid", std::to_string(own.pid)},
                           {"rank", own.rank ? std::to_string(*own.rank) : ""},
                           {"container", own.container}};
    labels.insert(labels.end(), more.begin(), more.end());
    out_.Add(metric, labels, static_cast<double>(value), suffix);
  }

  const LiveFigures& figures_;
  Exposition& out_;
};

void AddAgentMetrics(const AgentFigures& agent, size_t listed, Exposition& out) {
  const auto add = [&](std::string_view name, auto value, std::string_view help) {
    out.Add({name, name.ends_with("_total") ? family::kCounter : family::kGauge, help}, {},
            static_cast<double>(value));
  };
  out.Add({"agent_info", family::kGauge, "Always 1."}, {{"version", TORCHTRACE_VERSION}}, 1);
  add("agent_budget_ratio", agent.budget, "The most that tracing may slow a job.");
  add("agent_cpu_seconds_total", InSeconds(agent.cpu_time), "The agent's own processor time.");
  add("agent_resident_bytes", agent.resident_bytes, "The agent's own resident memory.");
  add("agent_processes", agent.processes, "The processes that are traced.");
  add("agent_unlisted_processes", agent.processes - listed, "Those that have no series.");
  add("agent_lost_events_total", agent.lost_events, "Events that the kernel had no room for.");
  add("agent_dropped_gpu_records_total", agent.dropped_gpu_records,
      "Records that CUPTI or the shim had no room for.");
  add("agent_warnings_total", agent.warnings, "Warnings in the agent's log.");
  add("agent_oom_kills_total", agent.oom_kills, "Traced processes killed for want of memory.");
  add("agent_saved_captures_total", agent.saved_captures, "Saves of the flight recorder.");
  add("agent_renewals_total", agent.renewals, "How often the agent began its tracing anew.");
  add("agent_flight_recorder_up", agent.is_recording, "0 while it cannot be written.");
}

}  // namespace

std::string FormatMetrics(const AgentFigures& agent, std::span<const LiveFigures> processes,
                          const std::map<uint32_t, MemoryRoom>& rooms) {
  Exposition out;
  AddAgentMetrics(agent, processes.size(), out);
  for (const LiveFigures& figures : processes) {
    ProcessMetrics metrics(figures, out);
    metrics.AddTimes();
    metrics.AddMemory();
    if (const auto room = rooms.find(figures.labels.pid); room != rooms.end())
      metrics.AddRoom(room->second);
    metrics.AddGpus();
    metrics.AddFindings();
  }
  return out.Text();
}

}  // namespace torchtrace
