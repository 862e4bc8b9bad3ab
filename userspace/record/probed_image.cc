#include "record/probed_image.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "record/kernel_clock.h"

namespace torchtrace {

ProbedImage::~ProbedImage() {
  context_.inspector.Forget(id_);
  context_.translator.Dismiss(id_);
  context_.programs.RemoveLayout(id_);
  for (UniqueFd& link : links_) context_.closer.Close(std::move(link));
}

absl::Status ProbedImage::Scan(const Process& process, std::optional<Nanos> unwatched_since,
                               bool is_paused) {
  TT_RETURN_IF_ERROR(FindCode(process));
  const bool begins =
      !traced_ && std::any_of(pending_.begin(), pending_.end(), [&](const auto& plan) {
        return plan->has_ops() || (context_.options.traces_heap && !plan->heap.empty());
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
  TT_RETURN_IF_ERROR(AttachPending(process));

  limits_ = MemoryLimits::Of(target_.pid);
  if (begins) {
    SamplePageFaults(process);
    Begin({.process = id_, .pid = static_cast<uint32_t>(process.pid()), .command = command},
          unwatched_since, is_paused);
  } else if (has_allocator_ && !had_allocator && !unopened_) {
    context_.sink.Consume(SourceChange{KernelNow(), id_, Source::kTensorAllocations, true});
  }
  if (is_paused && has_allocator_ && !had_allocator)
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
  context_.sink.Consume(SourceChange{time, id_, Source::kOps, true});
  if (has_allocator_)
    context_.sink.Consume(SourceChange{time, id_, Source::kTensorAllocations, true});
  context_.translator.Admit(id_, time);
}

absl::Status ProbedImage::FindCode(const Process& process) {
  // A library that is loaded before the loader's probe is in shows only in a second look.
  for (bool look = true; std::exchange(look, false);) {
    TT_ASSIGN_OR_RETURN(NewCode code, context_.plans.PlanNewCode(process.pid(), seen_));
    unreadable_ = code.unreadable;
    for (const LoadedFile& file : code.files) {
      const std::shared_ptr<const ProbePlan>& plan = file.plan;
      target_.Learn(plan->layout, file.bias, plan->path);
      can_gain_code_ |= plan->can_gain_code;
      if (plan->Count(Probe::kLibraryLoad) > 0) {
        TT_RETURN_IF_ERROR(Attach(*plan, Probe::kLibraryLoad, plan->sites.at(Probe::kLibraryLoad),
                                  process, links_));
        look = true;
      }
      if (plan->has_sites()) pending_.push_back(plan);
    }
  }
  return absl::OkStatus();
}

absl::Status ProbedImage::AttachPending(const Process& process) {
  for (const std::shared_ptr<const ProbePlan>& plan : std::exchange(pending_, {})) {
    for (const auto& [probe, sites] : plan->sites) {
      if (probe != Probe::kLibraryLoad)
        TT_RETURN_IF_ERROR(Attach(*plan, probe, sites, process, links_));
    }
    if (context_.options.traces_heap) {
      const HeapPlan& heap = plan->heap;
      for (const auto& [probe, sites] :
           MayUseUretprobes(process.pid()) ? heap.with_uretprobes : heap.without_uretprobes) {
        TT_RETURN_IF_ERROR(Attach(*plan, probe, sites, process, links_));
      }
    }
    const auto attach = [&](const ProbePlan& file, const Sites& group,
                            std::vector<UniqueFd>& links) {
      for (const auto& [probe, sites] : group)
        TT_RETURN_IF_ERROR(Attach(file, probe, sites, process, links));
      return absl::OkStatus();
    };
    if (!plan->gpu.empty()) TT_RETURN_IF_ERROR(gpu_.Attach(*plan, process, attach));
    has_allocator_ |= plan->has_allocator();
    has_catch_ |= plan->Count(Probe::kCatch) > 0;
    if (!plan->missing_rows.empty()) {
      context_.notices.Add(
          fmt::format("There are no rows for {}: {} is stripped, or built in a way that torchtrace "
                      "does not know.",
                      fmt::join(plan->missing_rows, ", "), plan->path));
    }
    if (!plan->unprobed_ops.empty()) {
      context_.notices.Add(fmt::format(
          "{} of this libtorch could not be probed, {} among them. Their time counts as their "
          "callers'.",
          FormatCountOf(plan->unprobed_ops.size(), "op"), plan->unprobed_ops.front()));
    }
  }
  return absl::OkStatus();
}

absl::Status ProbedImage::Attach(const ProbePlan& plan, Probe probe, std::span<const Site> sites,
                                 const Process& process, std::vector<UniqueFd>& links) {
  // The kernel takes a bare PID, which must still be this process's.
  if (process.HasExited()) return Problem(absl::StatusCode::kNotFound, "the process has exited");
  auto link = context_.programs.Attach(probe, plan.file.get(), sites, process.pid(), id_);
  TT_RETURN_IF_ERROR(Explain(link.status(), "cannot probe " + plan.path,
                             "Run `torchtrace doctor`. If the file is on a network or FUSE file "
                             "system, the kernel may not support uprobes there."));
  links.push_back(*std::move(link));
  return absl::OkStatus();
}

void ProbedImage::SamplePageFaults(const Process& process) {
  for (const pid_t tid : ListIds(fmt::format("/proc/{}/task", process.pid()))) {
    absl::StatusOr<UniqueFd> event = context_.programs.SamplePageFaults(tid, kFaultsPerSample);
    if (event.ok()) {
      links_.push_back(*std::move(event));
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
