#include "analysis/rank_profiler.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/describe.h"
#include "analysis/gpu_report.h"
#include "analysis/launches.h"
#include "analysis/line_times.h"

namespace torchtrace {
namespace {

constexpr size_t kMostProfiledProcesses = 1024;
constexpr size_t kMostProfiledThreads = 16;
constexpr size_t kMostRankSites = 4096;
constexpr size_t kMostCollectiveEnds = 4096;

bool IsCollectiveOp(std::string_view name) {
  return name.starts_with("c10d::") || name.starts_with("_c10d_functional::");
}

bool Mentions(std::string_view text, std::string_view word) {
  return text.find(word) != std::string_view::npos;
}

void KeepLatest(std::deque<Nanos>& times, Nanos time) {
  times.push_back(time);
  if (times.size() > kMostCollectiveEnds) times.pop_front();
}

std::vector<Nanos> InOrder(const std::deque<Nanos>& times) {
  std::vector<Nanos> sorted(times.begin(), times.end());
  std::ranges::sort(sorted);
  return sorted;
}

}  // namespace

void RankProfiler::OnProcess(const ProcessStart& start) {
  if (processes_.size() < kMostProfiledProcesses && start.rank.world_size != 1)
    processes_.try_emplace(start.process, Process{start});
}

void RankProfiler::OnCall(const Call& call) {
  const auto [known, is_new] = is_collective_.try_emplace(call.enter.name);
  if (is_new) known->second = definitions_.TextOf(call.enter.name).starts_with("c10d::");
  if (!known->second) return;
  const auto found = processes_.find(call.enter.thread.process);
  if (found == processes_.end()) return;
  Process& process = found->second;
  process.has_collectives = true;
  // It has only been queued. But if no wait is sampled, that was short, and it ended about now.
  KeepLatest(process.collective_ends, call.end());
  process.last_is_a_call = true;
}

void RankProfiler::OnWait(Process& process, Nanos end, const StackFacts& facts,
                          bool in_window) const {
  process.has_collectives = true;
  process.last_is_a_call &= in_window;
  // The end of that call is yet to come.
  if (in_window && !facts.ops.empty() &&
      definitions_.TextOf(facts.ops.back()).starts_with("c10d::"))
    return;
  if (process.last_is_a_call) process.collective_ends.pop_back();
  KeepLatest(process.collective_ends, end);
}

// A rank that hangs runs no collective, but it has a process group's threads.
void RankProfiler::OnThreadName(const ThreadName& name) {
  const auto found = processes_.find(name.thread.process);
  if (found != processes_.end() &&
      (name.name.starts_with("pt_gloo") || name.name.starts_with("pt_nccl")))
    found->second.has_collectives = true;
}

void RankProfiler::OnSample(const Sample& sample, const StackFacts& facts, bool in_window) {
  const auto found = processes_.find(sample.thread.process);
  if (found == processes_.end() || sample.is_in_pool) return;
  Process& process = found->second;
  const bool is_main = sample.thread.tid == process.start.pid;
  const bool is_in_op = !facts.ops.empty();
  process.runs_ops |= is_in_op;
  has_engine_threads_ |= !is_main && is_in_op && !process.threads.contains(sample.thread.tid) &&
                         definitions_.TextOf(facts.ops.front()).starts_with(kUnnamedEvaluation);
  if (!is_main && !facts.has_python) return;
  if (is_main && facts.imports && !process.first_import) process.first_import = sample.time;

  const uint32_t blocked = sample.blocked > 0 ? SiteOf(sample, facts, true) : 0;
  const bool awaited =
      sample.blocked > 0 && sites_[blocked]->first.kind == RankSite::Kind::kCollective;
  if (awaited) OnWait(process, sample.time, facts, in_window);
  if (!is_main && !process.threads.contains(sample.thread.tid) &&
      (!(is_in_op || awaited) || process.threads.size() >= kMostProfiledThreads))
    return;
  Thread& thread = process.threads[sample.thread.tid];
  if (is_in_op || awaited) thread.in_pytorch = SaturatingAdd(thread.in_pytorch, sample.duration());
  const TimeSpan when{sample.time - sample.duration(), sample.time};
  thread.times.Add(blocked, when, sample.blocked);
  if (sample.running > 0) thread.times.Add(SiteOf(sample, facts, false), when, sample.running);
  if (sample.queued > 0)
    thread.times.Add(Intern({{.activity = Activity::kQueued}, {}}), when, sample.queued);
  if (sample.throttled > 0)
    thread.times.Add(Intern({{.activity = Activity::kThrottled}, {}}), when, sample.throttled);
}

RankProfiler::Place RankProfiler::ReadPlace(StackId stack, const StackFacts& facts) const {
  LineTime line = LineTimes(definitions_, {{stack, 1}}).front();
  Place place{.site = {.location = std::move(line.location), .callee = std::move(line.callee)}};
  place.site.is_in_backward =
      !facts.ops.empty() && definitions_.TextOf(facts.ops.front()).starts_with(kUnnamedEvaluation);
  bool is_in_c10d = false;
  bool is_in_store = false;
  for (const StackFrame* frame : definitions_.FramesOf(stack)) {
    const std::string& function = definitions_.TextOf(frame->function);
    if (frame->kind == FrameKind::kPython) {
      const std::string& path = definitions_.TextOf(frame->file);
      place.innermost_line = fmt::format("{}:{}", path, frame->line);
      place.collective_if_blocked = path.ends_with("/distributed/distributed_c10d.py");
      place.calls_backward =
          frame->in_library && function.ends_with("backward") && Mentions(path, "/torch/autograd/");
      break;
    }
    place.collective_if_running |= frame->kind == FrameKind::kOp && IsCollectiveOp(function);
    if (frame->kind != FrameKind::kNative) continue;
    place.has_native_frames = true;
    place.waits_for_gpu |= function.starts_with("cu") &&
                           (Mentions(function, "Synchronize") || Mentions(function, "Memcpy"));
    if (!function.starts_with("c10d::") && !function.starts_with("gloo::")) continue;
    is_in_c10d = true;
    is_in_store |= Mentions(function, "Store");  // torchrun's agent waits there too.
    place.collective_if_running |= Mentions(function, "Work") && function.ends_with("::wait");
  }
  place.collective_if_blocked |= place.collective_if_running || (is_in_c10d && !is_in_store);
  return place;
}

uint32_t RankProfiler::SiteOf(const Sample& sample, const StackFacts& facts, bool blocked) {
  const Activity activity =
      blocked ? ActivityWhileBlocked(sample, facts) : ActivityWhileRunning(sample, facts);
  const auto [known, is_new] = sites_of_stacks_.try_emplace({sample.stack, activity, blocked});
  if (!is_new) return known->second;

  const Place place = ReadPlace(sample.stack, facts);
  SiteKey key{place.site, {}};
  key.first.activity = activity;
  // Of the many native functions under a line of Python, only a package's say anything.
  if (!blocked && activity != Activity::kOps && !key.first.callee.ends_with(')'))
    key.first.callee.clear();
  if (activity != Activity::kGil &&
      (blocked ? place.collective_if_blocked : place.collective_if_running)) {
    key.first = {.kind = RankSite::Kind::kCollective, .location = place.site.location};
    if (blocked) lines_of_collectives_.insert(place.innermost_line);
  } else if (place.waits_for_gpu) {
    key.first = {.kind = RankSite::Kind::kGpuWait, .location = place.site.location};
  } else if (activity == Activity::kBlocked && !place.has_native_frames) {
    key.second = {place.innermost_line, place.calls_backward};
  }
  return known->second = Intern(key);
}

uint32_t RankProfiler::Intern(const SiteKey& key) {
  if (const auto known = site_numbers_.find(key); known != site_numbers_.end())
    return known->second;
  const SiteKey nameless{{.kind = key.first.kind, .activity = key.first.activity}, {}};
  const auto [entry, is_new] = site_numbers_.try_emplace(
      sites_.size() < kMostRankSites ? key : nameless, static_cast<uint32_t>(sites_.size()));
  if (is_new) sites_.push_back(&entry->first);
  return entry->second;
}

void RankProfiler::OnWork(const GpuWork& work, const Launcher* launch, bool in_scope) {
  const auto found = processes_.find(work.process);
  if (found == processes_.end() || work.kind == WorkKind::kSync || work.is_untimed) return;
  const ContextId context = launch != nullptr ? launch->enter.context : ContextId::kNone;
  const auto [site, is_new] = sites_of_kernels_.try_emplace({work.name, context});
  if (is_new) {
    const std::string& name = definitions_.TextOf(work.name);
    site->second = Intern({{.kind = IsCommunicationKernel(name) ? RankSite::Kind::kCollectiveKernel
                                                                : RankSite::Kind::kKernel,
                            .location = UserLocation(definitions_, context),
                            .callee = name},
                           {}});
  }
  Process& process = found->second;
  if (sites_[site->second]->first.kind == RankSite::Kind::kCollectiveKernel) {
    process.has_collectives = true;
    KeepLatest(process.collective_kernel_ends, work.end());
  }
  if (in_scope) process.gpu_times.Add(site->second, {work.start, work.end()}, work.duration);
}

void RankProfiler::OnSteps(ProcessId id, const ProcessSteps& steps) {
  if (const auto found = processes_.find(id); found != processes_.end() && steps.summary.count > 0)
    found->second.steps = steps;
}

void RankProfiler::OnProcessEnd(ProcessId id) {
  const auto found = processes_.find(id);
  if (found == processes_.end() || found->second.has_collectives) return;
  const Rank& rank = found->second.start.rank;
  if (rank.source == RankSource::kNone || rank.is_inherited) processes_.erase(found);
}

std::vector<RankSite> RankProfiler::Sites() const {
  std::vector<RankSite> sites;
  sites.reserve(sites_.size());
  for (const SiteKey* key : sites_) {
    const auto& [site, wait] = *key;
    // DDP's reducer is all that backward waits for, where it runs on the thread that calls it.
    const bool is_collective = wait && (lines_of_collectives_.contains(wait->innermost_line) ||
                                        (wait->calls_backward && !has_engine_threads_));
    sites.push_back(is_collective
                        ? RankSite{.kind = RankSite::Kind::kCollective, .location = site.location}
                        : site);
  }
  return sites;
}

RankProfile RankProfiler::ProfileOf(const Process& process) {
  RankProfile profile{.process = process.start,
                      .has_collectives = process.has_collectives,
                      .runs_ops = process.runs_ops,
                      .step_summary = process.steps.summary,
                      .collective_ends = InOrder(process.collective_ends),
                      .collective_kernel_ends = InOrder(process.collective_kernel_ends),
                      .gpu_times = process.gpu_times};
  // The main thread, unless another one does nearly all the work.
  const auto weight = [&](const auto& entry) {
    const auto time = static_cast<double>(entry.second.in_pytorch);
    return entry.first == process.start.pid ? 10 * time + 1 : time;
  };
  const auto driver = std::ranges::max_element(process.threads, {}, weight);
  if (driver != process.threads.end()) profile.thread_times = driver->second.times;
  profile.span = profile.thread_times.span();

  for (const Step& step : process.steps.recent) {
    const auto after = std::ranges::upper_bound(profile.collective_ends, step.end);
    const bool has_one = after != profile.collective_ends.begin() && after[-1] > step.begin;
    profile.steps.push_back({step, has_one ? std::optional(after[-1]) : std::nullopt});
  }
  // Which rank was the last to have loaded its libraries says nothing of the steps.
  if (profile.steps.size() > 1 && process.first_import &&
      *process.first_import < profile.steps.front().step.end)
    profile.span.begin = std::max(profile.span.begin, profile.steps.front().step.end);
  if (!profile.collective_kernel_ends.empty())
    profile.span.begin = std::max(profile.span.begin, profile.gpu_times.span().begin);
  profile.span.begin = std::min(profile.span.begin, profile.span.end);
  return profile;
}

std::vector<RankProfile> RankProfiler::Build(const CaptureInfo& info) const {
  std::vector<RankProfile> profiles;
  if (processes_.empty()) return profiles;
  const auto sites = std::make_shared<const std::vector<RankSite>>(Sites());
  for (const auto& [id, process] : processes_) {
    RankProfile& profile = profiles.emplace_back(ProfileOf(process));
    profile.host = info.host;
    profile.epoch = std::clamp<Nanos>(info.wall_clock, 0, Nanos{1} << 62) - info.time;
    profile.sites = sites;
  }
  return profiles;
}

}  // namespace torchtrace
