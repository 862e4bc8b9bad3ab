#include "analysis/time_findings.h"

#include <fmt/format.h>
#include <algorithm>
#include <optional>
#include "analysis/describe.h"
#include "analysis/line_shares.h"
#include "analysis/line_times.h"

namespace torchtrace {
namespace {

// Less than this is too few samples to go by.
constexpr Nanos kLeastLostTime = 150 * kMillisecond;

constexpr std::string_view kSlowStorageAdvice =
    "The workers wait, and need no more processors: raise num_workers and prefetch_factor, read "
    "several samples at once, or cache them on local storage.";
constexpr std::string_view kSlowTransformAdvice =
    "Make that line cheaper, or do its work once ahead of training. With processors to spare, "
    "raise num_workers.";
constexpr std::string_view kNoWorkersAdvice =
    "Give the DataLoader num_workers, so that batches are made while the model runs.";
constexpr std::string_view kIdleWorkersAdvice =
    "Set persistent_workers=True if epochs are short, and raise prefetch_factor. Batches made of "
    "many small objects are slow to pass between processes.";
constexpr std::string_view kGilAdvice =
    "Every op gives up the GIL and must wait to get it back. Move that work to another process, do "
    "it less often, or do it with torch or numpy, which release the GIL.";
constexpr std::string_view kGcAdvice =
    "A full collection visits every live container. Call gc.freeze() once the data is loaded, keep "
    "large data in arrays or tensors, or raise gc.set_threshold and call gc.collect() yourself.";
constexpr std::string_view kRecompilationAdvice =
    "Run it with TORCH_LOGS=recompiles to see which guard fails. Pad inputs to a few shapes or "
    "mark "
    "them with torch._dynamo.mark_dynamic, and pass values that change as tensors.";

double Share(Nanos part, Nanos whole) {
  return whole > 0 ? static_cast<double>(part) / static_cast<double>(whole) : 0;
}

std::string Percent(Nanos part, Nanos whole) {
  return fmt::format("{:.0f}%", 100 * Share(part, whole));
}

// Looks at one working thread.
class Examiner {
 public:
  Examiner(const ThreadTimes& times, const ProcessTime& process, uint32_t tid,
           const Definitions& definitions)
      : times_(times),
        process_(process),
        tid_(tid),
        thread_(process.threads.at(tid)),
        definitions_(definitions),
        total_(thread_.times.total()) {}

  std::optional<Finding> DataWait() const {
    std::optional<Finding> finding =
        Start("data_wait", Activity::kData, 0.2, "waits for the DataLoader");
    if (!finding) return finding;
    const Nanos waited = thread_.times[Activity::kData];
    const ThreadTimes::Fetching& own = times_.in_loops();
    const bool has_workers = SumOf(own.running) + SumOf(own.blocked) < waited / 2;
    const ThreadTimes::Fetching& fetching = has_workers ? times_.in_workers() : own;
    TimeByStack all = fetching.running;
    Merge(fetching.blocked, all);
    const std::string loop = TopLine(thread_.StacksOf(Activity::kData));
    if (SumOf(all) < waited / 2) {
      finding->location = loop;
      finding->evidence.emplace_back("The workers spend little of that time on making batches");
      finding->advice = kIdleWorkersAdvice;
      return finding;
    }
    Blame(all, has_workers ? "the workers' time on batches" : "the time on batches", *finding);
    const Nanos blocked = SumOf(fetching.blocked);
    finding->evidence.push_back(
        fmt::format("{} of the time on batches is spent blocked, and not running",
                    Percent(blocked, SumOf(all))));
    if (has_workers) finding->evidence.push_back("The wait is at " + loop);
    finding->advice = !has_workers               ? kNoWorkersAdvice
                      : blocked > SumOf(all) / 2 ? kSlowStorageAdvice
                                                 : kSlowTransformAdvice;
    return finding;
  }

  std::optional<Finding> GilContention() const {
    std::optional<Finding> finding =
        Start("gil_contention", Activity::kGil, 0.2, "waits for the GIL");
    if (!finding) return finding;
    finding->advice = kGilAdvice;
    std::optional<uint32_t> holder;
    const auto held_by = [&](uint32_t tid) { return SumOf(process_.threads.at(tid).holding_gil); };
    for (const auto& [tid, other] : process_.threads) {
      if (tid != tid_ && held_by(tid) > (holder ? held_by(*holder) : 0)) holder = tid;
    }
    if (holder) {
      finding->summary += fmt::format(". {} holds it {} of the time", NameOf(*holder),
                                      Percent(std::min(held_by(*holder), total_), total_));
      Blame(process_.threads.at(*holder).holding_gil, "the holder's time", *finding);
    }
    finding->evidence.push_back("The wait is mostly at " +
                                TopLine(thread_.StacksOf(Activity::kGil)));
    return finding;
  }

  std::optional<Finding> Oversubscription() const {
    constexpr double kLeastDemand = 1.5;
    // A machine that is shared queues every job a little.
    constexpr double kLeastShareBehindOthers = 0.6;
    const double processors = process_.allowance.processors;
    double demand = 0;
    Nanos longest = 0;
    for (const auto& [id, process] : times_.processes()) {
      for (const auto& [tid, thread] : process.threads)
        longest = std::max(longest, tid != 0 ? thread.times.total() : 0);
    }
    for (const auto& [id, process] : times_.processes()) demand += DemandOf(process, longest);
    const bool is_own_doing = processors > 0 && demand >= kLeastDemand * processors;
    std::optional<Finding> finding =
        Start("oversubscription", Activity::kQueued, is_own_doing ? 0.25 : kLeastShareBehindOthers,
              "is runnable but queued for a processor");
    if (!finding) return finding;
    uint64_t switches = 0;
    for (const auto& [tid, thread] : process_.threads) switches += thread.switches;
    const std::string allowed = FormatCountOf(process_.allowance.processors, "processor");
    if (PoolSize() > 1)
      finding->summary += fmt::format(": {} PyTorch threads share {}", PoolSize(), allowed);
    finding->evidence.push_back(
        fmt::format("On average {:.1f} of the job's threads were runnable, on {}. The process made "
                    "{} context switches a second",
                    demand, allowed, FormatCount(Scaled(switches, Share(kSecond, total_)))));
    BlamePool(process_.allowance.processors, *finding);
    if (finding->advice.empty()) {
      finding->advice =
          is_own_doing
              ? "Run fewer workers, ranks or threads on these processors, or give the job more."
              : "Other programs use these processors. Move them or the job, as with taskset.";
    }
    return finding;
  }

  std::optional<Finding> Throttling() const {
    std::optional<Finding> finding =
        Start("cpu_throttling", Activity::kThrottled, 0.1, "is throttled by its cgroup");
    if (!finding) return finding;
    const CpuAllowance& allowance = process_.allowance;
    if (allowance.quota > 0) {
      finding->summary +=
          fmt::format(", whose quota is {:g} of a processor's time", allowance.quota / 1000.0);
      finding->evidence.push_back("The quota is that of " + allowance.cgroup);
    }
    BlamePool(std::max(allowance.quota / 1000, 1U), *finding);
    finding->advice += finding->advice.empty() ? "Raise" : " Or raise";
    finding->advice += " the limit: cpu.max, docker's --cpus, or Kubernetes's limits.cpu.";
    return finding;
  }

  std::optional<Finding> GcPause() const {
    std::optional<Finding> finding = Start("gc_pause", Activity::kGc, 0.1, "collects garbage");
    if (!finding) return finding;
    Blame(thread_.StacksOf(Activity::kGc), "the collecting", *finding);
    finding->advice = kGcAdvice;
    return finding;
  }

  std::optional<Finding> Recompilation() const {
    const std::pair<const StackId, Compilations>* worst = nullptr;
    Nanos repeated = 0;
    for (const auto& entry : thread_.compilations) {
      if (entry.second.count < 2) continue;
      repeated = SaturatingAdd(repeated, entry.second.time);
      if (worst == nullptr || entry.second.time > worst->second.time) worst = &entry;
    }
    if (worst == nullptr || repeated < thread_.times[Activity::kCompiling] / 4) return std::nullopt;
    std::optional<Finding> finding =
        Start("recompilation", Activity::kCompiling, 0.1, "is in torch.compile");
    if (!finding) return finding;
    const std::vector<SourceLine> function = DescribeStack(definitions_, worst->first);
    if (function.empty()) return std::nullopt;
    finding->summary += fmt::format(", which compiled {} at least {} times", function[0].function,
                                    worst->second.count);
    finding->evidence.push_back(
        fmt::format("{} is at {}", function[0].function, function[0].Location()));
    Blame(worst->second.callers, "its compiling", *finding);
    finding->advice = kRecompilationAdvice;
    return finding;
  }

 private:
  std::optional<Finding> Start(std::string_view kind, Activity activity, double least_share,
                               std::string_view doing) const {
    const Nanos lost = thread_.times[activity];
    if (lost < kLeastLostTime || Share(lost, total_) < least_share) return std::nullopt;
    return Finding{
        .kind = std::string(kind),
        .pid = process_.pid,
        .summary = fmt::format("{} {} {} of the time", NameOf(tid_), doing, Percent(lost, total_)),
        .share = Share(lost, total_)};
  }

  std::string NameOf(uint32_t tid) const {
    if (tid == process_.pid) return "The main thread";
    return fmt::format("Thread \"{}\" ({})", process_.threads.at(tid).name, tid);
  }

  std::string TopLine(const TimeByStack& stacks) const {
    const std::vector<LineTime> lines = LineTimes(definitions_, stacks);
    return !lines.empty() ? lines[0].location : "";
  }

  void Blame(const TimeByStack& stacks, std::string_view whole, Finding& finding) const {
    const std::vector<LineTime> lines = LineTimes(definitions_, stacks);
    for (const LineTime& line : std::span(lines).first(std::min(lines.size(), kListedLines))) {
      if (line.location.empty() || line.time < lines[0].time / 10) continue;
      if (finding.location.empty()) finding.location = line.location;
      finding.evidence.push_back(fmt::format("{} of {} is in {}, at {}",
                                             Percent(line.time, SumOf(stacks)), whole,
                                             line.function, line.location));
    }
  }

  // With the thread that starts its regions.
  size_t PoolSize() const {
    return 1 + std::count_if(process_.threads.begin(), process_.threads.end(),
                             [](const auto& entry) { return entry.second.is_in_pool; });
  }

  // How many of its threads run or could, on average.
  static double DemandOf(const ProcessTime& process, Nanos duration) {
    double demand = 0;
    for (const auto& [tid, thread] : process.threads) {
      const ActivityTimes& times = thread.times;
      const Nanos asleep =
          times[Activity::kBlocked] + times[Activity::kGil] + times[Activity::kData];
      demand += Share(times.total() - asleep - times[Activity::kThrottled], duration);
    }
    return demand;
  }

  // Where the pool is not too large, the line is the one that wants the processor most.
  void BlamePool(uint32_t processors, Finding& finding) const {
    if (PoolSize() > processors) {
      finding.location = process_.allowance.pool_location;
      finding.advice =
          fmt::format("Call torch.set_num_threads({0}), or set OMP_NUM_THREADS={0}.", processors);
    }
    TimeByStack running = thread_.StacksOf(Activity::kOps);
    Merge(thread_.StacksOf(Activity::kPython), running);
    Blame(running, "the time that it does run", finding);
  }

  const ThreadTimes& times_;
  const ProcessTime& process_;
  uint32_t tid_;
  const ThreadTime& thread_;
  const Definitions& definitions_;
  Nanos total_;
};

}  // namespace

std::vector<Finding> FindLostTime(const ThreadTimes& times, const Definitions& definitions,
                                  std::optional<ProcessId> only) {
  struct Worst {
    Finding finding;
    double lost = 0;
  };
  std::map<std::string, Worst> by_kind;
  for (const auto& [id, process] : times.processes()) {
    if (only && id != *only) continue;
    for (const auto& [tid, thread] : process.threads) {
      if (tid == 0 || !process.IsWorking(tid)) continue;
      const Examiner examiner(times, process, tid, definitions);
      for (const auto check :
           {&Examiner::DataWait, &Examiner::GilContention, &Examiner::Oversubscription,
            &Examiner::Throttling, &Examiner::GcPause, &Examiner::Recompilation}) {
        std::optional<Finding> finding = (examiner.*check)();
        if (!finding) continue;
        const double lost = finding->share * static_cast<double>(thread.times.total());
        if (Worst& worst = by_kind[finding->kind]; lost > worst.lost)
          worst = {*std::move(finding), lost};
      }
    }
  }
  std::vector<Finding> findings;
  findings.reserve(by_kind.size());
  for (auto& [kind, worst] : by_kind) findings.push_back(std::move(worst.finding));
  return findings;
}

}  // namespace torchtrace
