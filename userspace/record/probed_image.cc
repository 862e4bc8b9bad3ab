#include "record/probed_image.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "record/kernel_clock.h"
#include "target/cpu_use.h"
#include "target/rank_variables.h"

namespace torchtrace {

ProbedImage::~ProbedImage() {
  context_.inspector.Forget(id_);
  context_.translator.Dismiss(id_);
  context_.programs.RemoveLayout(id_);
  context_.closer.Close(std::move(links_));
}

absl::Status ProbedImage::Scan(const Process& process, std::optional<Nanos> unwatched_since,
                               bool is_paused) {
  TT_ASSIGN_OR_RETURN(const bool has_new_code, FindCode(process));
  if (traced_ && !has_new_code) return absl::OkStatus();
  const bool begins =
      !traced_ && std::any_of(pending_.begin(), pending_.end(), [&](const LoadedFile& file) {
        return file.plan->has_ops() || (context_.options.traces_heap && !file.plan->heap.empty());
      });
  if (!traced_ && !begins) return absl::OkStatus();
  const std::string command = begins ? process.Command() : "";
  const bool had_allocator = has_allocator_;
  target_.pid = process.pid();
  target_.LearnPython();
  if (!target_.python_status.ok()) {
    context_.notices.Add(
        fmt::format("There are no Python lines or modules: {}.", CauseOf(target_.python_status)));
  }
  context_.translator.Describe(id_, target_);
  context_.inspector.Describe(id_, target_);
  context_.programs.PublishCalls(context_.calls);
  TT_RETURN_IF_ERROR(context_.programs.PublishLayout(id_, target_));
  TT_RETURN_IF_ERROR(LearnRuntime());
  if (!std::exchange(has_started_, true)) windows_.Start(process);
  TT_RETURN_IF_ERROR(AttachPending(process, is_paused));
  if (has_allocator_ && !had_allocator) context_.translator.Of(id_).OnAllocatorProbed(KernelNow());

  limits_ = MemoryLimits::Of(target_.pid);
  if (begins) {
    SamplePageFaults(process);
    Begin({.process = id_,
           .pid = static_cast<uint32_t>(process.pid()),
           .command = command,
           .rank = ReadRank(process.pid())},
          unwatched_since, is_paused);
  }
  if (is_paused && has_allocator_ && !had_allocator && context_.translator.Of(id_).is_in_window())
    context_.translator.Of(id_).storages().DeclareEmpty(KernelNow());
  return absl::OkStatus();
}

void ProbedImage::Begin(ProcessStart start, std::optional<Nanos> unwatched_since, bool is_paused) {
  // Most forks are gone by then, and need no census.
  constexpr Nanos kFirstCensusDelay = kSecond;
  traced_ = true;
  start.time = unwatched_since.value_or(0);
  unopened_ = std::move(start);
  const Nanos now = KernelNow();
  if (!unwatched_since && !is_paused && target_.layout.has_ops) {
    // It was there before the recording, which then starts from its true total.
    context_.inspector.Watch(id_, target_, now, [this](Nanos time) { Open(time); });
    context_.translator.Of(id_).CallIfHeavy([this](Nanos time) { Open(time); }, context_.trap_cost);
    context_.inspector.Update();
    return;
  }
  Open(now);
  context_.inspector.Watch(id_, target_, now + kFirstCensusDelay);
}

void ProbedImage::Open(Nanos time) {
  if (!unopened_) return;
  ProcessStart start = *std::exchange(unopened_, std::nullopt);
  if (start.time == 0) start.time = time;
  context_.sink.Consume(start);
  context_.translator.Admit(id_, time);
  RecordAllowance();
}

absl::StatusOr<bool> ProbedImage::FindCode(const Process& process) {
  bool has_new_code = false;
  // A library that is loaded before the loader's probe is in shows only in a second look.
  for (bool look = true; std::exchange(look, false);) {
    TT_ASSIGN_OR_RETURN(NewCode code, context_.plans.PlanNewCode(process.pid(), seen_));
    unreadable_ = code.unreadable;
    for (const LoadedFile& file : code.files) {
      const ProbePlan& plan = *file.plan;
      has_new_code = true;
      target_.Learn(plan.layout, file.bias, plan.path);
      can_gain_code_ |= plan.can_gain_code;
      if (!plan.loader.empty() && context_.options.allows_uprobes()) {
        TT_RETURN_IF_ERROR(
            (Attacher{context_.programs, process, id_}.Attach(plan, plan.loader, links_)));
        look = true;
      }
      if (plan.has_sites()) pending_.push_back(file);
    }
  }
  return has_new_code;
}

absl::Status ProbedImage::AttachPending(const Process& process, bool is_paused) {
  const std::vector<LoadedFile> files = std::exchange(pending_, {});
  std::vector<LoadedFile> windowed = files;
  for (const LoadedFile& file : files) {
    const auto shim = file.plan->gpu.empty() ? nullptr : gpu_.ExpectedShim();
    if (shim != nullptr) windowed.push_back({shim});
    has_allocator_ |= file.plan->has_allocator();
    // Otherwise the first sample would keep the recorder from the first window's steps.
    for (const LoadSegment& segment : file.plan->segments) {
      if (segment.executable && file.plan->has_ops() && context_.options.budget)
        context_.translator.Of(id_).host().PrepareToUnwind(file.bias + segment.address);
    }
    has_catch_ |= file.plan->Count(Probe::kCatch) > 0;
  }
  if (!context_.options.allows_uprobes()) return absl::OkStatus();
  TT_RETURN_IF_ERROR(windows_.Add(windowed, process, is_paused));
  for (const LoadedFile& file : files) {
    TT_RETURN_IF_ERROR(AttachLasting(*file.plan, {context_.programs, process, id_}));
    NoteUnprobed(*file.plan);
  }
  return absl::OkStatus();
}

absl::Status ProbedImage::AttachLasting(const ProbePlan& plan, const Attacher& attacher) {
  TT_RETURN_IF_ERROR(attacher.Attach(plan, plan.lasting, links_));
  if (context_.options.traces_heap) {
    TT_RETURN_IF_ERROR(attacher.Attach(
        plan,
        MayUseUretprobes(target_.pid) ? plan.heap.with_uretprobes : plan.heap.without_uretprobes,
        links_));
  }
  return plan.gpu.empty() ? absl::OkStatus() : gpu_.Attach(plan, attacher);
}

void ProbedImage::NoteUnprobed(const ProbePlan& plan) {
  if (!plan.missing_rows.empty()) {
    context_.notices.Add(
        fmt::format("There are no rows for {}: {} is stripped, or built in a way that torchtrace "
                    "does not know.",
                    fmt::join(plan.missing_rows, ", "), plan.path));
  }
  if (!plan.unprobed_ops.empty()) {
    context_.notices.Add(fmt::format(
        "{} of this libtorch could not be probed, {} among them. Their time counts as their "
        "callers'.",
        FormatCountOf(plan.unprobed_ops.size(), "op"), plan.unprobed_ops.front()));
  }
}

// The search fails while the GIL's last holder is a thread that has ended, so it is tried again.
absl::Status ProbedImage::LearnRuntime() {
  if (!target_.python || target_.runtime.gil != 0) return absl::OkStatus();
  target_.runtime = FindPythonRuntime(ProcessMemory(target_.pid), *target_.python,
                                      target_.layout.python_runtime.value_or(0));
  return target_.runtime.gil != 0 ? context_.programs.PublishLayout(id_, target_)
                                  : absl::OkStatus();
}

void ProbedImage::RecordAllowance() {
  CpuAllowance allowance = ReadCpuAllowance(target_.pid);
  if (allowance.processors == 0) return;  // It is gone.
  allowance.process = id_;
  const SampleTranslator& samples = context_.translator.Of(id_).samples();
  if (samples.has_seen_pool())
    allowance.pool_location = pool_setting_.Find(target_.pid, samples.user_files());
  if (std::exchange(allowance_, allowance) != allowance) context_.sink.Consume(allowance);
}

absl::Status ProbedImage::Tend(const Process& process) {
  if (!traced_) return absl::OkStatus();
  gpu_.Tend(process);
  if (const Nanos now = KernelNow(); !unopened_ && context_.is_sampling && sleepers_.IsDue(now)) {
    context_.pump.DrainThrough(now);
    sleepers_.Sweep(target_, context_.translator.Of(id_), now);
  }
  return windows_.Tend(process);
}

void ProbedImage::SamplePageFaults(const Process& process) {
  for (const pid_t tid : ListIds(fmt::format("/proc/{}/task", process.pid()))) {
    absl::StatusOr<UniqueFd> event = context_.programs.SamplePageFaults(tid, kFaultsPerSample);
    if (event.ok()) {
      links_.emplace_back(*std::move(event));
    } else if (!ThreadCommand(process.pid(), tid).empty() && !absl::IsNotFound(event.status())) {
      return context_.notices.Add(
          fmt::format("Page faults cannot be sampled, so resident memory has no stacks: {}.",
                      CauseOf(event.status())));
    }
  }
}

void ProbedImage::Refresh(Nanos time) {
  constexpr Nanos kHeapInterval = 5 * kSecond;
  if (!traced_ || unopened_) return;
  // A process that is exiting has left its cgroup already.
  MemoryLimits limits = MemoryLimits::Of(target_.pid);
  if (limits.Tightest().bytes > 0 || limits_.Tightest().bytes == 0 ||
      AddressSpace::Open(target_.pid).ok())
    limits_ = std::move(limits);
  LearnRuntime().IgnoreError();
  RecordAllowance();
  windows_.Settle(time);
  if (time < next_heap_record_) return;
  next_heap_record_ = time + kHeapInterval;
  RecordHeap(time, false);
}

void ProbedImage::RecordHeap(Nanos time, bool is_last) {
  if (!context_.options.traces_heap) return;
  HeapUsage usage = context_.translator.Of(id_).host().heap().Usage(is_last);
  usage.time = time;
  usage.process = id_;
  context_.sink.Consume(usage);
}

void ProbedImage::End(Nanos time, bool ran_out_of_memory) {
  if (absl::IsPermissionDenied(unreadable_)) {
    context_.notices.Add(fmt::format("A process may run ops that are not traced: {}. {}",
                                     CauseOf(unreadable_), RemedyOf(unreadable_)));
  }
  if (!traced_) return;
  context_.pump.DrainThrough(time);
  Open(time);
  windows_.Settle(time);
  if (context_.is_sampling) sleepers_.Sweep(target_, context_.translator.Of(id_), time);
  RecordAllowance();
  RecordHeap(time, true);
  if (ran_out_of_memory) {
    const ResidentLedger& resident = context_.translator.Of(id_).host().resident();
    context_.sink.Consume(OutOfMemory{time, id_, limits_.Reached(),
                                      ResidentLedger::UnmeasuredSharesOf(resident.List())});
  }
  context_.inspector.Forget(id_);
  context_.translator.Dismiss(id_);
  if (target_.layout.has_ops) NoteWhatIsMissing();
  context_.sink.Consume(ProcessEnd{time, id_});
}

void ProbedImage::NoteWhatIsMissing() {
  if (const std::set<NameId> late = windows_.late_ops(); !late.empty()) {
    context_.notices.Add(fmt::format(
        "{} first ran before the budget had allowed for their probes, {} among them. Their calls "
        "of the first few milliseconds count as their callers'. --exact sees them all.",
        FormatCountOf(late.size(), "op"), context_.names.TextOf(*late.begin())));
  }
  if (!has_allocator_) {
    context_.notices.Add("c10's CPU allocator was not found, so the memory columns are empty.");
  }
  if (!target_.layout.tensor_sizes) {
    context_.notices.Add(
        "The layout of this libtorch's tensors is not known, so there are no shapes.");
  }
  if (!has_catch_) {
    context_.notices.Add(
        "The C++ runtime's __cxa_begin_catch was not found, so a call that throws counts as seen "
        "only in part.");
  }
}

}  // namespace torchtrace
