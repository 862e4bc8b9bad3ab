#include "output/tensorboard.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "output/chrome_trace.h"

namespace torchtrace {
namespace {

// A worker and a cycle.
using TraceKey = std::pair<ProcessId, uint64_t>;

struct PlannedTrace {
  size_t pass = 0;
  TracePart part;
  Nanos begin = 0;
};

// The job's ranks. If it has none, the processes that make steps, in the order in which they came.
std::map<ProcessId, uint32_t> WorkersOf(const Survey& survey) {
  if (!survey.ranks.empty()) return survey.ranks;
  std::map<ProcessId, uint32_t> workers;
  for (const auto& [process, steps] : survey.steps.by_process)
    workers.emplace(process, static_cast<uint32_t>(workers.size()));
  if (workers.empty()) workers[survey.steps.lead] = 0;
  return workers;
}

std::map<TraceKey, PlannedTrace> PlanTraces(const Survey& survey) {
  const std::map<ProcessId, uint32_t> workers = WorkersOf(survey);
  const size_t world_size = std::max<size_t>(survey.world_size, workers.size());
  std::map<TraceKey, PlannedTrace> plan;
  for (const auto& [worker, rank] : workers) {
    const StepList& steps = StepsOf(survey.steps, worker);
    for (const Step& step : steps) {
      plan.try_emplace(
          {worker, step.cycle},
          PlannedTrace{plan.size() / kMaxOpenTraces, {rank, world_size, step.cycle}, step.begin});
    }
    if (!steps.empty()) continue;
    plan.try_emplace(
        {worker, 0},
        PlannedTrace{plan.size() / kMaxOpenTraces, {rank, world_size}, survey.coverage.info.time});
  }
  return plan;
}

// HOST_PID.TIME, as torch.profiler.tensorboard_trace_handler has it.
std::string FileName(const CaptureInfo& info, uint32_t pid, Nanos begin) {
  constexpr size_t kMaxHostBytes = 64;
  std::string host = info.host.substr(0, kMaxHostBytes);
  std::replace_if(
      host.begin(), host.end(), [](char c) { return !absl::ascii_isalnum(c) && c != '-'; }, '_');
  const Nanos time =
      SaturatingAdd(std::max<Nanos>(info.wall_clock, 0), std::max<Nanos>(begin - info.time, 0));
  return fmt::format("{}_{}.{}.pt.trace.json.gz", host, pid, time);
}

// One reading of the capture, which writes the traces that are planned for it.
class Pass {
 public:
  Pass(const Survey& survey, const std::map<TraceKey, PlannedTrace>& plan, size_t number,
       TraceFileMaker make_file)
      : survey_(survey), plan_(plan), number_(number), make_file_(make_file) {}

  absl::StatusOr<size_t> Run(CaptureSource source) {
    TT_RETURN_IF_ERROR(source(timeline_));
    TT_RETURN_IF_ERROR(status_);
    for (auto& [key, open] : traces_) {
      open.trace.Finish();
      TT_RETURN_IF_ERROR(open.file->Keep());
    }
    return traces_.size();
  }

 private:
  struct OpenTrace {
    std::unique_ptr<PendingFile> file;
    ChromeTrace trace;
  };

  void Add(TimelineCall entry) {
    if (entry.forward && KeyOf(*entry.forward) != KeyOf(entry.slice)) entry.forward.reset();
    if (ChromeTrace* trace = TraceOf(entry.slice)) trace->Add(entry);
  }

  // Work goes with its launch.
  void Add(const TimelineWork& entry) {
    const Nanos time = entry.launch != nullptr ? entry.launch->time : entry.work.start;
    if (ChromeTrace* trace = TraceOf({0, {entry.work.process, 0}, time, time})) trace->Add(entry);
  }

  // A helper goes with the rank whose variables it has inherited, or else with the lead.
  ProcessId WorkerOf(ProcessId process) const {
    if (workers_.contains(process)) return process;
    const std::optional<uint32_t> inherited = timeline_.ProcessOf(process).rank.index;
    for (const auto& [worker, rank] : survey_.ranks) {
      if (rank == inherited) return worker;
    }
    return workers_.contains(survey_.steps.lead) ? survey_.steps.lead : workers_.begin()->first;
  }

  TraceKey KeyOf(const Slice& slice) const {
    const ProcessId worker = WorkerOf(slice.thread.process);
    // A call that ends its step belongs to that one, and not to the next.
    const Step* step = StepAt(StepsOf(survey_.steps, worker), std::max(slice.begin, slice.end - 1));
    return {worker, step != nullptr ? step->cycle : 0};
  }

  // Null if it is for another pass, or after an error.
  ChromeTrace* TraceOf(const Slice& slice) {
    const TraceKey key = KeyOf(slice);
    const auto planned = plan_.find(key);
    if (!status_.ok() || planned == plan_.end() || planned->second.pass != number_) return nullptr;
    if (!traces_.contains(key)) {
      const uint32_t pid = PidOf(key.first, slice.thread.process);
      auto file = make_file_(FileName(survey_.coverage.info, pid, planned->second.begin));
      status_ = file.status();
      if (!file.ok()) return nullptr;
      ChromeTrace trace(survey_, timeline_, planned->second.part, (*file)->stream());
      traces_.emplace(key, OpenTrace{*std::move(file), std::move(trace)});
    }
    return &traces_.at(key).trace;
  }

  // A job with no steps has no worker, and a helper may run before its worker has started.
  uint32_t PidOf(ProcessId worker, ProcessId caller) const {
    return timeline_.ProcessOf(timeline_.HasSeen(worker) ? worker : caller).pid;
  }

  const Survey& survey_;
  const std::map<ProcessId, uint32_t> workers_ = WorkersOf(survey_);
  const std::map<TraceKey, PlannedTrace>& plan_;
  size_t number_;
  TraceFileMaker make_file_;
  absl::Status status_;
  Timeline timeline_{survey_.scope, [this](const TimelineCall& entry) { Add(entry); },
                     [this](const TimelineWork& entry) { Add(entry); }};
  std::map<TraceKey, OpenTrace> traces_;
};

}  // namespace

absl::StatusOr<size_t> WriteTensorboardTraces(const Survey& survey, CaptureSource source,
                                              TraceFileMaker make_file) {
  const std::map<TraceKey, PlannedTrace> plan = PlanTraces(survey);
  size_t traces = 0;
  for (size_t pass = 0; pass * kMaxOpenTraces < plan.size(); ++pass) {
    TT_ASSIGN_OR_RETURN(const size_t written, Pass(survey, plan, pass, make_file).Run(source));
    traces += written;
  }
  return traces;
}

}  // namespace torchtrace
