#include "analysis/monitor.h"

#include <algorithm>
#include <utility>
#include "analysis/host_growth.h"

namespace torchtrace {
namespace {

template <typename R>
ProcessId OwnerOf(const R& record) {
  if constexpr (requires { record.thread; }) {
    return record.thread.process;
  } else {
    return record.process;
  }
}

CallTree Finished(GrowingTree growing) {
  CallTree tree;
  std::move(growing).MoveInto(tree);
  return tree;
}

}  // namespace

void Monitor::Consume(const Record& record) {
  replay_.Consume(record);
  tensors_.Consume(record);
  hosts_.Consume(record, tensors_.ops());
  std::visit(Overloaded{
                 [&](const ProcessStart& start) { On(start); },
                 [&](const ProcessEnd& end) { On(end); },
                 [&](const auto& typed) { Route(typed); },
             },
             record);
}

template <typename R>
void Monitor::Route(const R& record) {
  if constexpr (requires(Process & process) { On(record, process); }) {
    const auto found = processes_.find(OwnerOf(record));
    if (found != processes_.end()) On(record, found->second);
  }
}

void Monitor::AdvanceTo(Nanos now) {
  now_ = now;
  for (auto& [id, job] : jobs_) job.AdvanceTo(now);
  collectors_.remove_if([](const auto& collector) { return collector.expired(); });
}

void Monitor::On(const ProcessStart& start) {
  Placement placement = locate_(start.pid);
  Process process{.labels = {start.pid, start.rank.index, std::move(placement.container)},
                  .since = start.time,
                  .job = start.process,
                  .driver = start.pid};
  // Those that ran before the agent come in any order, so a child may be here already.
  for (auto& [id, other] : processes_) {
    const bool is_above = std::ranges::count(placement.ancestors, other.labels.pid) > 0;
    process.is_child |= is_above;
    if (is_above || std::ranges::count(other.ancestors, start.pid) > 0) process.job = other.job;
  }
  process.ancestors = std::move(placement.ancestors);
  jobs_.try_emplace(process.job, start.time).first->second.OnProcess(start);
  processes_[start.process] = std::move(process);
}

void Monitor::On(const ProcessEnd& end) {
  hosts_.Forget(end.process);
  const auto process = processes_.extract(end.process);
  if (!process) return;
  const auto job = jobs_.find(process.mapped().job);
  job->second.OnProcessEnd(end.process);
  if (job->second.empty()) jobs_.erase(job);
}

void Monitor::On(const ThreadName& name, Process& process) { jobs_.at(process.job).OnName(name); }

void Monitor::On(const ThreadEnd& end, Process& process) {
  jobs_.at(process.job).OnThreadEnd(end.thread);
  process.op_times.erase(end.thread.tid);
  if (process.driver != end.thread.tid) return;
  process.driver = process.labels.pid;
  process.last_beat.reset();
}

void Monitor::On(const CpuAllowance& allowance, Process& process) {
  jobs_.at(process.job).OnAllowance(allowance);
}

void Monitor::On(const SourceChange& change, Process& process) {
  if (change.source != Source::kOps) return;
  process.traced += change.time - process.window_since.value_or(change.time);
  process.window_since = change.on ? std::optional(change.time) : std::nullopt;
}

void Monitor::On(const Beat& beat, Process& process) {
  const std::optional<Beat> last = std::exchange(process.last_beat, beat);
  process.driver = beat.thread.tid;
  if (!last || beat.follows_silence || last->marker != beat.marker || beat.time < last->time)
    return;
  if (!process.steps) process.steps = StepHistogram{};
  const Nanos duration = beat.time - last->time;
  const auto& bounds = StepHistogram::kBounds;
  ++process.steps->counts.at(
      std::ranges::lower_bound(bounds, static_cast<double>(duration) / kSecond) - bounds.begin());
  process.steps->sum += duration;
}

void Monitor::On(const TensorAlloc& made, Process& process) {
  NotePool(made.pool, process);
  process.tensors.OnAllocation(made.pool.device, tensors_.ops().PlaceOf(made.thread, made.context),
                               made.bytes);
}

void Monitor::On(const PoolExhausted& refusal, Process& process) {
  NotePool(refusal.pool, process);
  if (!refusal.pool.device.is_cpu()) ++process.gpus[refusal.pool.device].refusals;
}

void Monitor::NotePool(const Pool& pool, Process& process) {
  if (!pool.device.is_cpu()) process.gpus[pool.device].reserved_bytes = pool.reserved_bytes;
}

void Monitor::On(const GpuWork& work, Process& process) {
  if (work.kind >= WorkKind::kSync || work.is_untimed) return;
  const Device device{kCudaDeviceType, static_cast<uint8_t>(work.device)};
  process.gpus[device].work[ClassOfWork(work.kind, definitions().TextOf(work.name))] +=
      work.duration;
  process.kernels.Add(work.name, now_, work.duration);
}

void Monitor::OnSample(const Sample& sample, const StackFacts& facts, bool /*in_window*/) {
  Process& process = processes_.at(sample.thread.process);
  jobs_.at(process.job).OnSample(sample, facts);
  for (const std::weak_ptr<CpuTimes>& collector : collectors_) {
    const std::shared_ptr<CpuTimes> times = collector.lock();
    if (times == nullptr || sample.running == 0) continue;
    auto& [labels, stacks] = times->processes[sample.thread.process];
    labels = process.labels;
    stacks[sample.stack] += sample.running;
  }
  if (!facts.ops.empty() && !sample.is_in_pool) {
    process.ops.Add(facts.ops.back(), sample.time, sample.duration());
    const Nanos in_ops = process.op_times[sample.thread.tid] += sample.duration();
    if (!process.last_beat && in_ops > process.op_times[process.driver])
      process.driver = sample.thread.tid;
  }
  if (sample.thread.tid == process.driver) process.activity.Add(SplitTime(sample, facts));
}

std::vector<LiveFigures> Monitor::Figures() {
  // A DataLoader may start new workers every few seconds.
  constexpr Nanos kLeastAgeOfChild = 10 * kSecond;
  std::vector<LiveFigures> figures;
  for (auto& [id, process] : processes_) {
    if (figures.size() == kMaxMonitoredProcesses) break;
    if (!process.is_child || now_ - process.since >= kLeastAgeOfChild)
      figures.push_back(FiguresOf(id, process));
  }
  return figures;
}

std::set<uint32_t> Monitor::Pids() const {
  std::set<uint32_t> pids;
  for (const auto& [id, process] : processes_) pids.insert(process.labels.pid);
  return pids;
}

LiveFigures Monitor::FiguresOf(ProcessId id, Process& process) {
  constexpr Nanos kLifeOfFindings = 2 * kSecond;
  if (!process.findings_at || now_ - *process.findings_at >= kLifeOfFindings) {
    process.findings = FindingsOf(id, process);
    process.findings_at = now_;
  }
  LiveFigures figures{
      .labels = process.labels,
      .steps = process.steps,
      .activity = process.activity,
      .ops = Named(process.ops),
      .kernels = Named(process.kernels),
      .tensors = process.tensors.ByCategory(),
      .gpus = process.gpus,
      .findings = process.findings,
      .overhead = process.overhead,
      .traced = process.traced + std::max<Nanos>(now_ - process.window_since.value_or(now_), 0)};
  if (const std::optional<Nanos> counted_at = process.tensors.counted_at())
    figures.census_age = std::max<Nanos>(now_ - *counted_at, 0);
  if (const ProcessHistory* history = hosts_.Find(id); history && !history->samples.empty()) {
    figures.breakdown = history->samples.back().breakdown;
    figures.breakdown_age = std::max<Nanos>(now_ - history->samples.back().time, 0);
  }
  return figures;
}

std::vector<Finding> Monitor::FindingsOf(ProcessId id, const Process& process) {
  // Every job grows while it starts.
  constexpr Nanos kLeastAge = 15 * kSecond;
  std::vector<Finding> findings = jobs_.at(process.job).FindingsOf(id, now_, definitions());
  const ProcessHistory* history = hosts_.Find(id);
  if (history != nullptr && now_ - process.since >= kLeastAge) {
    const TensorEvidence tensors{.keeping_location =
                                     process.tensors.KeepingLocation({}, definitions())};
    std::ranges::move(FindHostGrowth(*history, definitions(), tensors),
                      std::back_inserter(findings));
    std::ranges::move(process.tensors.FindGpuGrowth(process.labels.pid, definitions()),
                      std::back_inserter(findings));
  }
  SortByWeight(findings);
  return findings;
}

LiveFigures::Totals Monitor::Named(Leaders& leaders) const {
  LiveFigures::Totals totals;
  for (const auto& [name, time] : leaders.Show())
    totals.emplace_back(definitions().TextOf(name), time);
  return totals;
}

std::shared_ptr<Monitor::CpuTimes> Monitor::CollectCpuTimes() {
  auto times = std::make_shared<CpuTimes>();
  collectors_.emplace_back(times);
  return times;
}

CallTree Monitor::TreeOf(const TimeByStack& times) {
  GrowingTree tree(definitions(), tensors_.ops().chains());
  for (const auto& [stack, time] : times)
    tree[NodeOfShare({.stack = stack}, tree)].self += {.time = time};
  return Finished(std::move(tree));
}

std::vector<HeapTrees> Monitor::HeapsOf(uint32_t pid) {
  std::vector<HeapTrees> heaps;
  for (auto& [id, process] : processes_) {
    if (process.labels.pid != pid) continue;
    const LiveTensors::Amounts& allocated =
        process.tensors.Allocated(replay_.ScalingOf(id).all_calls);
    for (const auto& [device, categories] : process.tensors.ByCategory()) {
      GrowingTree in_use = TreeOf(process.tensors.alive(), device);
      if (const ProcessHistory* history = device.is_cpu() ? hosts_.Find(id) : nullptr) {
        for (const StackShare& share : LatestStacks(*history)) {
          if (share.kind != static_cast<uint8_t>(Part::kTensors))
            in_use[NodeOfPages(share, true, in_use)].self += {.allocated_bytes = share.bytes};
        }
      }
      heaps.push_back({process.labels, device, Finished(TreeOf(allocated, device)),
                       Finished(std::move(in_use))});
    }
  }
  return heaps;
}

GrowingTree Monitor::TreeOf(const LiveTensors::Amounts& amounts, Device device) {
  GrowingTree tree(definitions(), tensors_.ops().chains());
  for (const auto& [site, amount] : amounts) {
    if (site.device != device) continue;
    CallTree::Node& node = tree[NodeOfTensors(site, definitions(), tree)];
    node.calls += amount.count;
    node.self += {.allocated_bytes = amount.bytes};
  }
  return tree;
}

}  // namespace torchtrace
