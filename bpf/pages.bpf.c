// Where resident memory comes from: a sample of page faults, and the calls that map and unmap.
#include "bpf/native_stack.h"

#define MAP_SHARED 0x01
#define MAP_ANONYMOUS 0x20
#define MADV_DONTNEED 4
#define MADV_REMOVE 9
#define MAX_ERRNO 4095

// 0 unless it is traced.
static __always_inline __u32 CurrentProcess(void) {
  const __u32 pid = VisiblePid(CurrentTask());
  const struct FollowedProcess* process = bpf_map_lookup_elem(&followed, &pid);
  return process ? process->process : 0;
}

static __always_inline int EmitSite(struct SiteEvent* event, __u32 kind, __u32 process) {
  event->memory.header = MakeHeader(kind, process);
  Emit(event, sizeof(*event));
  return 0;
}

// The registers are the user's even if the kernel faulted, as when a read() fills a new buffer.
static __always_inline int EmitWithStacks(struct SiteEvent* event, __u32 kind, __u32 process) {
  struct ThreadState* thread = CurrentThread(1);
  struct pt_regs user = {};
  bpf_probe_read_kernel(&user, sizeof(user), (void*)bpf_task_pt_regs(bpf_get_current_task_btf()));
  if (thread) event->native_stack = NoteStacks(thread, process, &user, 0);
  return EmitSite(event, kind, process);
}

// As in linux/bpf_perf_event.h, which needs the C library's own pt_regs.
struct bpf_perf_event_data {
  struct pt_regs regs;
  __u64 sample_period;
  __u64 addr;
};

SEC("perf_event")
int OnPageFault(struct bpf_perf_event_data* sample) {
  const __u32 process = CurrentProcess();
  if (process == 0) return 0;
  struct SiteEvent event = {.memory.address = sample->addr};
  // This runs before the fault is handled. If the page can be read already, it is to be copied.
  __u8 byte;
  event.detail = bpf_probe_read_user(&byte, 1, (void*)event.memory.address) == 0;
  return EmitWithStacks(&event, kEventPageFault, process);
}

// Each of these gets the system call's registers and its result. Returns the process, or 0 if the
// call is of no interest.
static __always_inline __u32 ReadCall(const __u64* context, struct pt_regs* call) {
  const __u32 process = context[1] >= -(__u64)MAX_ERRNO ? 0 : CurrentProcess();
  if (process != 0) bpf_probe_read_kernel(call, sizeof(*call), (void*)context[0]);
  return process;
}

SEC("fexit/" SYSTEM_CALL_PREFIX "mmap")
int OnMap(__u64* context) {
  struct pt_regs call;
  const __u32 process = ReadCall(context, &call);
  if (process == 0) return 0;
  struct SiteEvent event = {.memory = {.address = context[1], .bytes = ARGUMENT_2(&call)}};
  if (SYSTEM_CALL_ARGUMENT_4(&call) & (MAP_ANONYMOUS | MAP_SHARED))
    return EmitWithStacks(&event, kEventRegionMapped, process);
  return EmitSite(&event, kEventRegionUnmapped, process);  // A file may have replaced something.
}

SEC("fexit/" SYSTEM_CALL_PREFIX "munmap")
int OnUnmap(__u64* context) {
  struct pt_regs call;
  const __u32 process = ReadCall(context, &call);
  if (process == 0) return 0;
  struct SiteEvent event = {.memory = {.address = ARGUMENT_1(&call), .bytes = ARGUMENT_2(&call)}};
  return EmitSite(&event, kEventRegionUnmapped, process);
}

SEC("fexit/" SYSTEM_CALL_PREFIX "mremap")
int OnRemap(__u64* context) {
  struct pt_regs call;
  const __u32 process = ReadCall(context, &call);
  if (process == 0) return 0;
  struct RemapEvent event = {
      {MakeHeader(kEventRegionMoved, process), ARGUMENT_1(&call), ARGUMENT_2(&call)},
      context[1],
      ARGUMENT_3(&call)};
  Emit(&event, sizeof(event));
  return 0;
}

SEC("fexit/" SYSTEM_CALL_PREFIX "madvise")
int OnAdvise(__u64* context) {
  struct pt_regs call;
  const __u32 process = ReadCall(context, &call);
  if (process == 0 || (ARGUMENT_3(&call) != MADV_DONTNEED && ARGUMENT_3(&call) != MADV_REMOVE))
    return 0;
  struct SiteEvent event = {.memory = {.address = ARGUMENT_1(&call), .bytes = ARGUMENT_2(&call)}};
  return EmitSite(&event, kEventPagesDropped, process);
}

SEC("fexit/" SYSTEM_CALL_PREFIX "brk")
int OnBreak(__u64* context) {
  const __u32 process = CurrentProcess();
  struct SiteEvent event = {.memory.address = context[1]};
  return process != 0 ? EmitSite(&event, kEventHeapEnd, process) : 0;
}
