#include "record/probe_programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fmt/format.h>
#include <linux/perf_event.h>
#include <probes.skel.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

namespace torchtrace {
namespace {

// BPF_TRACE_UPROBE_MULTI and its part of bpf_attr. The headers and libbpf of Debian 12 and Ubuntu
// 22.04 predate both.
constexpr uint32_t kUprobeMulti = 48;
constexpr uint32_t kAtReturn = 1;

struct UprobeMultiRequest {
  uint32_t program_fd;
  uint32_t target_fd;
  uint32_t attach_type;
  uint32_t link_flags;
  const char* path;
  const uint64_t* offsets;
  const uint64_t* reference_counter_offsets;
  const uint64_t* cookies;
  uint32_t count;
  uint32_t flags;
  uint32_t pid;
  uint32_t padding;
};
static_assert(sizeof(UprobeMultiRequest) == 64);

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
  constexpr ino_t kInitialPidNamespace = 0xEFFFFFFC;
  struct stat info {};
  if (stat("/proc/self/ns/pid", &info) != 0 || info.st_ino == kInitialPidNamespace) return 0;
  return static_cast<uint32_t>(info.st_ino);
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
  settings.size = sizeof settings;
  settings.type = PERF_TYPE_SOFTWARE;
  UniqueFd event(static_cast<int>(
      syscall(SYS_perf_event_open, &settings, tid, processor, -1, PERF_FLAG_FD_CLOEXEC)));
  if (!event.valid() || ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, bpf_program__fd(program)) != 0)
    return SystemError(errno, "perf_event_open");
  return event;
}

absl::Status LoadFailure(int error) {
  return SystemError(error, "the kernel refused torchtrace's BPF programs",
                     "Run `torchtrace doctor`. TORCHTRACE_DEBUG=1 shows the kernel's reasons.");
}

}  // namespace

void ProbePrograms::Destroyer::operator()(probes* skeleton) const { probes__destroy(skeleton); }

absl::Status ProbePrograms::LoadSkeleton(bool with_heap) {
  skeleton_.reset(probes__open());
  probes* skeleton = skeleton_.get();
  if (skeleton == nullptr) return LoadFailure(errno);
  skeleton->rodata->tracer_pid_namespace = NestedPidNamespace();
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, skeleton->obj) {
    if (IsOfType(program, "uprobe"))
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

absl::StatusOr<std::unique_ptr<ProbePrograms>> ProbePrograms::Load(bool with_heap) {
  libbpf_set_print(PrintLibbpfMessage);
  std::unique_ptr<ProbePrograms> programs(new ProbePrograms);
  TT_RETURN_IF_ERROR(programs->LoadSkeleton(with_heap));
  const probes* skeleton = programs->skeleton_.get();
  TT_ASSIGN_OR_RETURN(programs->events_, Ring::Open(bpf_map__fd(skeleton->maps.events)));
  TT_ASSIGN_OR_RETURN(programs->lifecycle_, Ring::Open(bpf_map__fd(skeleton->maps.lifecycle)));
  return programs;
}

absl::StatusOr<UniqueFd> ProbePrograms::Attach(Probe probe, int file_fd,
                                               std::span<const Site> sites, pid_t pid,
                                               ProcessId process) const {
  // To the kernel, 0 means every process that maps the file.
  if (pid <= 0) return Problem(absl::StatusCode::kInternal, "probes need a process");
  std::vector<uint64_t> offsets;
  std::vector<uint64_t> cookies;
  for (const Site& site : sites) {
    offsets.push_back(site.file_offset);
    cookies.push_back(static_cast<uint64_t>(process) << 32 | site.payload);
  }
  const std::string path = fmt::format("/proc/self/fd/{}", file_fd);
  UprobeMultiRequest request{
      .program_fd = static_cast<uint32_t>(bpf_program__fd(ProgramFor(*skeleton_, probe))),
      .attach_type = kUprobeMulti,
      .path = path.c_str(),
      .offsets = offsets.data(),
      .cookies = cookies.data(),
      .count = static_cast<uint32_t>(sites.size()),
      .flags = probe == Probe::kHeapUretprobe ? kAtReturn : 0,
      .pid = static_cast<uint32_t>(pid)};
  UniqueFd link(static_cast<int>(syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof request)));
  if (!link.valid()) return SystemError(errno, "the kernel refused the uprobes");
  return link;
}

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
