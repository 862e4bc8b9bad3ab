#include "record/probe_programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/format.h>
#include <probes.skel.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "record/multi_route.h"
#include "record/namespaces.h"
#include "record/perf_event.h"
#include "record/tracefs_route.h"

namespace torchtrace {
namespace {

bpf_program* ProgramFor(const probes& skeleton, Probe probe) {
  switch (probe) {
    case Probe::kLibraryLoad:
      return skeleton.progs.OnLibraryLoad;
    case Probe::kCatch:
      return skeleton.progs.OnCatch;
    case Probe::kReporterDelete:
      return skeleton.progs.OnReporterDelete;
    case Probe::kExternalFree:
      return skeleton.progs.OnExternalFree;
    case Probe::kFreeCpu:
      return skeleton.progs.OnFreeCpu;
    case Probe::kAllocCpuReturn:
      return skeleton.progs.OnAllocCpuReturn;
    case Probe::kStorageBirth:
      return skeleton.progs.OnStorageBirth;
    case Probe::kArrayFreed:
      return skeleton.progs.OnArrayFreed;
    case Probe::kArrayMade:
      return skeleton.progs.OnArrayMade;
    case Probe::kNodeMade:
      return skeleton.progs.OnNodeMade;
    case Probe::kLabelEnd:
      return skeleton.progs.OnLabelEnd;
    case Probe::kSpanEnd:
      return skeleton.progs.OnSpanEnd;
    case Probe::kShimBatch:
      return skeleton.progs.OnShimBatch;
    case Probe::kLabelMade:
      return skeleton.progs.OnLabelMade;
    case Probe::kOpExit:
      return skeleton.progs.OnOpExit;
    case Probe::kOpEnter:
      return skeleton.progs.OnOpEnter;
    case Probe::kBeat:
      return skeleton.progs.OnBeat;
    case Probe::kHeapFree:
      return skeleton.progs.OnHeapFree;
    case Probe::kHeapReturn:
    case Probe::kHeapUretprobe:
      return skeleton.progs.OnHeapReturn;
    case Probe::kHeapCall:
      return skeleton.progs.OnHeapCall;
  }
  return nullptr;
}

int PrintLibbpfMessage(libbpf_print_level level, const char* format, va_list arguments) {
  if (level == LIBBPF_DEBUG || std::getenv("TORCHTRACE_DEBUG") == nullptr) return 0;
  return std::vfprintf(stderr, format, arguments);
}

uint32_t NestedPidNamespace() {
  const uint64_t own = PidNamespaceOf(getpid()).value_or(kInitialPidNamespace);
  return own == kInitialPidNamespace ? 0 : static_cast<uint32_t>(own);
}

bool NeedsTracefs() {
  const char* forced = std::getenv("TORCHTRACE_TRACEFS");
  return (forced != nullptr && std::string_view(forced) == "1") || !MultiRoute::IsUsable();
}

PythonOffsets OffsetsOf(const PythonLayout& python, PythonRuntime runtime) {
  return {.interpreters = python.interpreters,
          .gil = runtime.gil,
          .collecting = runtime.collecting,
          .interpreter_next = python.interpreter_next,
          .interpreter_threads = python.interpreter_threads,
          .thread_next = python.thread_next,
          .thread_id = python.thread_id,
          .thread_frame = python.thread_frame,
          .cframe_frame = python.cframe_frame,
          .frame_previous = python.frame_previous,
          .frame_code = python.frame_code,
          .frame_position = python.frame_position,
          .frame_locals = python.frame_locals,
          .frame_owner = python.frame_owner,
          .code_name = python.code_name,
          .code_file = python.code_file,
          .code_lines = python.code_lines,
          .code_first_line = python.code_first_line,
          .ascii_data = python.ascii_data,
          .compact_data = python.compact_data,
          .tuple_items = python.tuple_items,
          .has_cframe = python.has_cframe(),
          .has_frame_objects = python.minor == 10};
}

TargetLayout LayoutForProbes(const TargetInfo& target) {
  const FileLayout& known = target.layout;
  return {.python = target.python ? OffsetsOf(*target.python, target.runtime) : PythonOffsets{},
          .python_node_vtable = known.python_node_vtable.value_or(0),
          .undefined_tensor = known.undefined_tensor.value_or(0),
          .python_node_object = known.python_node_object,
          .tensor_sizes = known.tensor_sizes.value_or(0),
          .string_size = known.string_size.value_or(0)};
}

bool IsOfType(const bpf_program* program, std::string_view type) {
  return std::string_view(bpf_program__section_name(program)).starts_with(type);
}

absl::StatusOr<UniqueFd> OpenSoftwareEvent(perf_event_attr settings, pid_t tid, int processor,
                                           const bpf_program* program) {
  settings.type = PERF_TYPE_SOFTWARE;
  TT_ASSIGN_OR_RETURN(UniqueFd event, OpenPerfEvent(settings, tid, processor));
  if (ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, bpf_program__fd(program)) != 0)
    return SystemError(errno, "cannot put a program on a perf event");
  return event;
}

absl::Status LoadFailure(int error) {
  return SystemError(
      error, "the kernel refused torchtrace's BPF programs",
      "They need Linux 5.15 or later. TORCHTRACE_DEBUG=1 shows the kernel's reasons.");
}

}  // namespace

void ProbePrograms::Destroyer::operator()(probes* skeleton) const { probes__destroy(skeleton); }

absl::Status ProbePrograms::LoadSkeleton(bool with_heap, uint32_t ring_bytes, bool for_tracefs) {
  skeleton_.reset(probes__open());
  probes* skeleton = skeleton_.get();
  if (skeleton == nullptr) return LoadFailure(errno);
  skeleton->rodata->tracer_pid_namespace = NestedPidNamespace();
  bpf_map__set_max_entries(skeleton->maps.events, ring_bytes);
  if (for_tracefs) {
    skeleton->rodata->uses_tracefs = 1;
    bpf_map__set_max_entries(skeleton->maps.site_payloads, kMaxTracefsSites);
    bpf_map__set_max_entries(skeleton->maps.probed_processes,
                             bpf_map__max_entries(skeleton->maps.followed));
  }
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, skeleton->obj) {
    if (!for_tracefs && IsOfType(program, "uprobe"))
      bpf_program__set_expected_attach_type(program, static_cast<bpf_attach_type>(kUprobeMulti));
  }
  bpf_program__set_autoload(skeleton->progs.OnHeapReturn, with_heap);  // It is slow to verify.
  if (probes__load(skeleton) != 0) return LoadFailure(errno);

  for (int i = 0; i < skeleton->skeleton->prog_cnt; ++i) {
    const bpf_prog_skeleton& entry = skeleton->skeleton->progs[i];
    if (!IsOfType(*entry.prog, "raw_tracepoint") && !IsOfType(*entry.prog, "tp_btf")) continue;
    bpf_link* link = bpf_program__attach(*entry.prog);
    if (libbpf_get_error(link) != 0) return LoadFailure(errno);
    *entry.link = link;  // The skeleton owns it now.
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<ProbePrograms>> ProbePrograms::Load(bool with_heap,
                                                                   uint32_t ring_bytes) {
  libbpf_set_print(PrintLibbpfMessage);
  std::unique_ptr<ProbePrograms> programs(new ProbePrograms);
  TT_RETURN_IF_ERROR(programs->LoadSkeleton(with_heap, ring_bytes, NeedsTracefs()));
  const probes* skeleton = programs->skeleton_.get();
  if (programs->uses_tracefs()) {
    programs->route_ = std::make_unique<TracefsRoute>(bpf_map__fd(skeleton->maps.site_payloads),
                                                      bpf_map__fd(skeleton->maps.probed_processes));
  } else {
    programs->route_ = std::make_unique<MultiRoute>();
  }
  TT_ASSIGN_OR_RETURN(programs->events_, Ring::Open(bpf_map__fd(skeleton->maps.events)));
  TT_ASSIGN_OR_RETURN(programs->lifecycle_, Ring::Open(bpf_map__fd(skeleton->maps.lifecycle)));
  return programs;
}

absl::StatusOr<Link> ProbePrograms::Attach(Probe probe, int file_fd, std::span<const Site> sites,
                                           pid_t pid, ProcessId process) const {
  // To the kernel, 0 means every process that maps the file.
  if (pid <= 0) return Problem(absl::StatusCode::kInternal, "probes need a process");
  return route_->Attach({.program_fd = bpf_program__fd(ProgramFor(*skeleton_, probe)),
                         .file_fd = file_fd,
                         .sites = sites,
                         .at_return = probe == Probe::kHeapUretprobe,
                         .pid = pid,
                         .process = process});
}

bool ProbePrograms::uses_tracefs() const { return skeleton_->rodata->uses_tracefs != 0; }

absl::StatusOr<UniqueFd> ProbePrograms::SamplePageFaults(pid_t tid, uint64_t period) const {
  perf_event_attr settings{};
  settings.config = PERF_COUNT_SW_PAGE_FAULTS;
  settings.sample_period = period;
  settings.sample_type = PERF_SAMPLE_ADDR;
  settings.inherit = settings.inherit_thread = 1;
  return OpenSoftwareEvent(settings, tid, -1, skeleton_->progs.OnPageFault);
}

absl::StatusOr<UniqueFd> ProbePrograms::SampleProcessor(int processor, Nanos period) const {
  perf_event_attr settings{};
  settings.config = PERF_COUNT_SW_CPU_CLOCK;
  settings.sample_period = period;
  settings.exclude_idle = 1;
  return OpenSoftwareEvent(settings, -1, processor, skeleton_->progs.OnTimer);
}

void ProbePrograms::SetSamplePeriod(ThreadClass threads, Nanos period) const {
  skeleton_->bss->sample_periods[threads] = period;
}

uint64_t ProbePrograms::samples_taken(ThreadClass threads) const {
  return __atomic_load_n(&skeleton_->bss->samples_taken[threads], __ATOMIC_RELAXED);
}

void ProbePrograms::ForgetBystanders() const { ++skeleton_->bss->followed_version; }

Meter& ProbePrograms::MeterOf(ProcessId process) const {
  return skeleton_->bss->meters[static_cast<uint32_t>(process) % kMeters];
}

void ProbePrograms::SetTrapCost(Nanos cost) const { skeleton_->bss->trap_cost = cost; }

void ProbePrograms::ForgetOpenCalls() const { ++skeleton_->bss->layouts_version; }

absl::Status ProbePrograms::Follow(pid_t pid, FollowedProcess settings) const {
  if (bpf_map_update_elem(bpf_map__fd(skeleton_->maps.followed), &pid, &settings, BPF_ANY) == 0) {
    return absl::OkStatus();
  }
  return SystemError(errno, "cannot follow so many processes", "Trace a smaller part of the job.");
}

void ProbePrograms::UpdateFollowed(pid_t pid, FollowedProcess settings) const {
  bpf_map_update_elem(bpf_map__fd(skeleton_->maps.followed), &pid, &settings, BPF_EXIST);
  ForgetBystanders();
}

void ProbePrograms::Unfollow(pid_t pid) const {
  bpf_map_delete_elem(bpf_map__fd(skeleton_->maps.followed), &pid);
  bpf_map_delete_elem(bpf_map__fd(skeleton_->maps.probed_processes), &pid);
  ForgetBystanders();
}

void ProbePrograms::PublishCalls(const CallTable& table) {
  for (; published_calls_ < table.calls().size(); ++published_calls_) {
    skeleton_->bss->call_plans[published_calls_] = table[published_calls_].plan;
  }
}

absl::Status ProbePrograms::PublishLayout(ProcessId process, const TargetInfo& target) const {
  const TargetLayout layout = LayoutForProbes(target);
  if (bpf_map_update_elem(bpf_map__fd(skeleton_->maps.layouts), &process, &layout, BPF_ANY) == 0) {
    ForgetOpenCalls();
    return absl::OkStatus();
  }
  return SystemError(errno, "cannot trace so many processes", "Trace a smaller part of the job.");
}

void ProbePrograms::RemoveLayout(ProcessId process) const {
  bpf_map_delete_elem(bpf_map__fd(skeleton_->maps.layouts), &process);
}

uint64_t ProbePrograms::lost_events() const {
  return __atomic_load_n(&skeleton_->bss->lost_events, __ATOMIC_ACQUIRE);
}

uint64_t ProbePrograms::lost_lifecycle_events() const {
  return __atomic_load_n(&skeleton_->bss->lost_lifecycle_events, __ATOMIC_ACQUIRE);
}

}  // namespace torchtrace
