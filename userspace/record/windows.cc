#include "record/windows.h"

#include <algorithm>
#include "base/status.h"
#include "record/kernel_clock.h"
#include "target/cpu_use.h"

namespace torchtrace {
namespace {

// What a busy job loses when probes go in and come out again, in traps of the same machine.
constexpr Nanos kTrapsForASite = 17;
constexpr Nanos kTrapsForALink = 100;

constexpr Nanos kLookInterval = 20 * kMillisecond;

Nanos TrapsFor(const Sites& sites) {
  Nanos traps = 0;
  for (const auto& [probe, places] : sites)
    traps += kTrapsForALink + kTrapsForASite * static_cast<Nanos>(places.size());
  return traps;
}

Nanos TrapsForOps(size_t ops) {
  return ops > 0 ? 2 * (kTrapsForALink + kTrapsForASite * static_cast<Nanos>(ops)) : 0;
}

}  // namespace

Windows::~Windows() { context_.pacer.Remove(id_); }

void Windows::Start(const Process& process) {
  memory_.emplace(process.pid());
  context_.pacer.Add(id_);
  context_.translator.Of(id_).CloseWindow(0);
  MeasureLoad(process.pid(), KernelNow());
}

absl::Status Windows::Add(const std::vector<LoadedFile>& files, const Process& process,
                          bool is_paused) {
  const size_t first = files_.size();
  for (const LoadedFile& file : files) {
    const auto is_same = [&](const OpPicker& known) { return &known.plan() == file.plan.get(); };
    if (std::none_of(files_.begin(), files_.end(), is_same)) files_.emplace_back(file);
  }
  const Attacher attacher{context_.programs, process, id_};
  for (const OpPicker& file : std::span(files_).subspan(first))
    TT_RETURN_IF_ERROR(arrays_.Attach(file.plan(), attacher));
  if (opened_ == 0) return Open(attacher, is_paused);
  if (!is_open_) return absl::OkStatus();
  const bool every_op = is_paused || !context_.options.budget;
  if (!every_op) context_.pacer.Spend(id_, CostOfFiles(first), false);
  LinkGroups links;
  absl::Status attached = AttachFiles(first, attacher, every_op, links);
  context_.pacer.Keep(id_, std::move(links));
  return attached;
}

Nanos Windows::CostOfFiles(size_t first) {
  const Nanos now = KernelNow();
  const bool looks = now >= next_look_ || first > 0;
  if (looks) next_look_ = now + 10 * kLookInterval;
  Nanos traps = 0;
  for (OpPicker& file : std::span(files_).subspan(first)) {
    if (looks) file.Look(*memory_);
    const ProbePlan& plan = file.plan();
    traps +=
        TrapsFor(plan.sites) + TrapsFor(plan.gpu.shim_calls) + TrapsForOps(file.count_in_use());
  }
  for (const OpPicker& file : LackingGpuCalls(false)) traps += TrapsFor(file.plan().gpu.calls);
  return traps * context_.trap_cost;
}

absl::Status Windows::Open(const Attacher& attacher, bool is_paused) {
  if (!context_.options.allows_uprobes()) return absl::OkStatus();
  const bool every_op = is_paused || !context_.options.budget;
  const Nanos cost = every_op ? 0 : CostOfFiles(0);
  const Nanos began = KernelNow();
  if (!context_.pacer.MayOpen(id_, cost) || !aim_.IsDue(began, rhythm())) return absl::OkStatus();
  LinkGroups links;
  absl::Status attached = AttachFiles(0, attacher, every_op, links);
  const Nanos now = KernelNow();
  context_.pump.DrainThrough(now);
  if (attached.ok()) {
    ++opened_;
    is_open_ = true;
    attached = beat_.Tend(files_, attacher, is_open_);
    opened_at_ = KernelNow();
    aim_.OnOpened(began, opened_at_, rhythm());
    next_look_ = 0;
    context_.translator.Of(id_).OpenWindow(opened_at_);
    context_.programs.ForgetOpenCalls();
    context_.pacer.Open(id_, std::move(links), cost);
  } else {
    has_failed_ = true;
    files_with_gpu_calls_ = 0;
    context_.pacer.Keep(id_, std::move(links));
  }
  return attached;
}

absl::Status Windows::AttachFiles(size_t first, const Attacher& attacher, bool every_op,
                                  LinkGroups& links) {
  for (OpPicker& file : std::span(files_).subspan(first)) {
    const ProbePlan& plan = file.plan();
    if (!every_op) file.Look(*memory_);
    Sites sites = every_op ? file.TakeAny(SIZE_MAX) : file.TakeInUse();
    for (const auto& [probe, places] : plan.sites)
      sites[probe].insert(sites[probe].end(), places.begin(), places.end());
    TT_RETURN_IF_ERROR(attacher.Attach(plan, sites, links[LinkGroup::kOps]));
    if (arrays_.are_dear())
      TT_RETURN_IF_ERROR(attacher.Attach(plan, plan.arrays, links[LinkGroup::kOps]));
    TT_RETURN_IF_ERROR(attacher.Attach(plan, plan.gpu.shim_calls, links[LinkGroup::kShimCalls]));
  }
  for (const OpPicker& file : LackingGpuCalls(every_op)) {
    const ProbePlan& plan = file.plan();
    TT_RETURN_IF_ERROR(attacher.Attach(plan, plan.gpu.calls, links[LinkGroup::kGpuCalls]));
    ++files_with_gpu_calls_;
  }
  return absl::OkStatus();
}

// PyPI's wheel loads CUDA's runtime on any machine, but it can do nothing until the driver is
// there.
std::span<const OpPicker> Windows::LackingGpuCalls(bool even_with_no_driver) const {
  const auto is_driver = [](const OpPicker& file) { return file.plan().gpu.is_driver; };
  const bool are_wanted = !context_.translator.Of(id_).shim().is_collecting() &&
                          (even_with_no_driver || std::ranges::any_of(files_, is_driver));
  return std::span(files_).subspan(are_wanted ? files_with_gpu_calls_ : files_.size());
}

absl::Status Windows::Tend(const Process& process) {
  if (!context_.options.budget || has_failed_) return absl::OkStatus();
  const Nanos now = KernelNow();
  const Attacher attacher{context_.programs, process, id_};
  MeasureLoad(process.pid(), now);
  NoteClosing();
  arrays_.Tend(now);
  Meter& meter = context_.programs.MeterOf(id_);
  meter.sites_to_skip =
      thinning_.SitesToSkip(now, static_cast<Nanos>(meter.stack_reading), *context_.options.budget);
  context_.pacer.SetStepCost(id_, context_.translator.Of(id_).step_costs().Estimate());
  TT_RETURN_IF_ERROR(beat_.Tend(files_, attacher, is_open_));
  // A reading that began between windows could not be squared with a window's events.
  if (!is_open_)
    return context_.inspector.IsReading(id_) && opened_ > 0 ? absl::OkStatus()
                                                            : Open(attacher, false);
  if (now < next_look_) return absl::OkStatus();
  next_look_ = now + kLookInterval;
  TT_RETURN_IF_ERROR(AddNewOps(attacher));
  return context_.options.is_agent ? absl::OkStatus() : FillIn(attacher, now);
}

void Windows::NoteClosing() {
  const std::optional<Nanos> closed_at = is_open_ ? context_.pacer.ClosedAt(id_) : std::nullopt;
  if (!closed_at) return;
  is_open_ = false;
  context_.programs.ForgetOpenCalls();
  context_.pump.DrainThrough(*closed_at);
  context_.translator.Of(id_).CloseWindow(*closed_at);
  aim_.OnClosed(*closed_at, rhythm());
  for (OpPicker& file : files_) file.Reset();
  files_with_gpu_calls_ = 0;
}

void Windows::Settle(Nanos time) {
  if (!context_.options.budget) return;
  context_.sink.Consume(Spending{time, id_, context_.pacer.TakeSpent(id_)});
  if (context_.pacer.ClosedAt(id_).value_or(time) < time) NoteClosing();
}

absl::Status Windows::AddNewOps(const Attacher& attacher) {
  LinkGroups links;
  absl::Status attached;
  for (OpPicker& file : files_) {
    if (!file.Look(*memory_)) continue;
    const Sites sites = file.TakeInUse();
    context_.pacer.Spend(id_, TrapsFor(sites) * context_.trap_cost, false);
    for (const Site& site : sites.at(Probe::kOpEnter)) {
      late_ops_.insert(context_.calls[site.payload].name);
      context_.translator.Of(id_).ExpectOrphan(site.payload);
    }
    attached.Update(attacher.Attach(file.plan(), sites, links[LinkGroup::kOps]));
  }
  context_.pacer.Keep(id_, std::move(links));
  return attached;
}

// A window that lasts gets the probes of the other ops too, so that their first calls are seen.
absl::Status Windows::FillIn(const Attacher& attacher, Nanos now) {
  constexpr size_t kOpsAtATime = 256;
  const Nanos least_age = opened_ == 1 ? kSecond / 2 : kBudgetSpan;
  const bool is_free = opened_ == 1 && is_idle();
  if (!is_free && now - opened_at_ < least_age) return absl::OkStatus();
  for (OpPicker& file : files_) {
    if (file.count_left() == 0) continue;
    const Nanos cost = TrapsForOps(std::min(kOpsAtATime, file.count_left())) * context_.trap_cost;
    if (!is_free && !context_.pacer.Spend(id_, cost, true)) break;
    LinkGroups links;
    absl::Status attached = attacher.Attach(
        file.plan(), file.TakeAny(is_free ? SIZE_MAX : kOpsAtATime), links[LinkGroup::kOps]);
    context_.pacer.Keep(id_, std::move(links));
    return attached;
  }
  return absl::OkStatus();
}

void Windows::MeasureLoad(pid_t pid, Nanos now) {
  constexpr Nanos kOften = 50 * kMicrosecond;
  const Nanos interval = load_ ? 250 * kMillisecond : 50 * kMillisecond;
  if (now - load_measured_at_ < interval) return;
  const Nanos before = std::exchange(cpu_time_, CpuTimeOf(pid));
  const uint64_t calls_before =
      std::exchange(mapping_calls_, context_.programs.MeterOf(id_).mapping_calls);
  const Nanos since = std::exchange(load_measured_at_, now);
  if (since == 0) return;
  load_ = static_cast<double>(cpu_time_ - before) / static_cast<double>(now - since);
  maps_often_ = static_cast<Nanos>(mapping_calls_ - calls_before) * kOften > now - since;
}

bool Windows::is_idle() const {
  constexpr double kMostLoad = 0.1;
  // The kernel locks the memory of every process that maps the file, for each site.
  return load_ && std::max(*load_, context_.demand.load) < kMostLoad;
}

bool Windows::is_filling() const {
  const auto has_left = [](const OpPicker& file) { return file.count_left() > 0; };
  return is_open_ && opened_ == 1 && !has_failed_ && (!load_ || is_idle()) &&
         std::any_of(files_.begin(), files_.end(), has_left);
}

}  // namespace torchtrace
