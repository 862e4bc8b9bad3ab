// The maps, settings and helpers that all probes share. Weak, so that linking leaves one of each.
#pragma once

// libbpf's headers need these types first.
// clang-format off
#include <linux/types.h>
#include <linux/bpf.h>
// clang-format on
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/events.h"
#include "bpf/kernel_types.h"
#include "bpf/processor.h"

// A section name that every libbpf since 0.5 takes for a uprobe. Userspace chooses the sites.
#define UPROBE SEC("uprobe/torchtrace")

#define MAX_PID_NAMESPACE_DEPTH 33

char LICENSE[] SEC("license") __weak = "GPL";

// The inode of the tracer's PID namespace, or 0 if that is the machine's own.
const volatile __u32 tracer_pid_namespace __weak = 0;

__u64 lost_events __weak = 0;

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 64 << 20);
} events SEC(".maps") __weak;

static __always_inline struct task_struct* CurrentTask(void) {
  return (struct task_struct*)bpf_get_current_task();
}

// The task's id as the tracer sees it, or 0 if it cannot.
static __always_inline __u32 VisibleId(struct task_struct* task) {
  if (tracer_pid_namespace == 0) return BPF_CORE_READ(task, pid);
  struct pid* pid = BPF_CORE_READ(task, thread_pid);
  const unsigned int deepest = BPF_CORE_READ(pid, level);
  struct upid* number = __builtin_preserve_access_index(&pid->numbers[0]);
  for (unsigned int level = 0; level < MAX_PID_NAMESPACE_DEPTH && level <= deepest; ++level) {
    if (BPF_CORE_READ(number, ns, ns.inum) == tracer_pid_namespace)
      return BPF_CORE_READ(number, nr);
    number = (void*)number + bpf_core_type_size(struct upid);
  }
  return 0;
}

static __always_inline __u32 CurrentTid(void) {
  return tracer_pid_namespace == 0 ? (__u32)bpf_get_current_pid_tgid() : VisibleId(CurrentTask());
}

static __always_inline __u32 ProcessOfProbe(struct pt_regs* regs) {
  return bpf_get_attach_cookie(regs) >> 32;
}

// Null if the ring is full.
static __always_inline void* BeginEvent(__u32 kind, __u32 process, __u64 size) {
  // Both are read before the event takes its place in the ring. So every loss that it counts, and
  // every event queued before its time, lies ahead of it.
  const __u32 losses = *(volatile __u64*)&lost_events;
  const __u64 time = bpf_ktime_get_ns();
  struct EventHeader* header = bpf_ringbuf_reserve(&events, size, 0);
  if (!header) {
    __sync_fetch_and_add(&lost_events, 1);
    return 0;
  }
  header->time = time;
  header->process = process;
  header->tid = CurrentTid();
  header->losses = losses;
  header->kind = kind;
  return header;
}

// The tracer drains on a timer, which spares the target an interrupt for each event.
static __always_inline void SubmitEvent(void* event) {
  bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
}
