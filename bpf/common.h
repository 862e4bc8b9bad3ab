// The maps, settings and helpers that all probes share.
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
#include "bpf/settings.h"

// A section name that every libbpf since 0.5 takes for a uprobe. Userspace chooses the sites.
#define UPROBE SEC("uprobe/torchtrace")

#define MAX_PID_NAMESPACE_DEPTH 33
// If a probe takes any longer, its thread has been preempted.
#define MOST_READING_NANOSECONDS 500000
#define MIX(hash, word) (((hash) ^ (word)) * 0x9E3779B97F4A7C15)

char LICENSE[] SEC("license") = "GPL";

// The inode of the tracer's PID namespace, or 0 if that is the machine's own.
const volatile __u32 tracer_pid_namespace = 0;

__u64 lost_events = 0;
__u64 lost_lifecycle_events = 0;

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 20);  // Userspace sets it.
} events SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 20);
} lifecycle SEC(".maps");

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

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 32768);
  __type(key, __u32);
  __type(value, struct FollowedProcess);
} followed SEC(".maps");

static __always_inline __u32 VisiblePid(struct task_struct* task) {
  return VisibleId(BPF_CORE_READ(task, group_leader));
}

static __always_inline __u32 CurrentTid(void) {
  return tracer_pid_namespace == 0 ? (__u32)bpf_get_current_pid_tgid() : VisibleId(CurrentTask());
}

// 0 unless it is traced.
static __always_inline __u32 CurrentProcess(void) {
  const __u32 pid = VisiblePid(CurrentTask());
  const struct FollowedProcess* process = bpf_map_lookup_elem(&followed, &pid);
  return process ? process->process : 0;
}

struct Meter meters[kMeters];
__u64 trap_cost;  // 0 with no budget to keep.

static __always_inline struct Meter* MeterOf(__u32 process) { return &meters[process % kMeters]; }

static __always_inline void Charge(struct Meter* meter, __u64 cost) {
  if (trap_cost != 0) __sync_fetch_and_add(&meter->cost, cost);
}

// Counts a hit, and returns whether to report it. Probes go in and out one by one, so a window
// opens and closes by this flag.
static __always_inline int IsInWindow(__u32 process) {
  struct Meter* meter = MeterOf(process);
  Charge(meter, trap_cost);
  return *(volatile __u64*)&meter->closed_at == 0;
}

// Call it before the event takes its place in the ring. Then every loss that the event counts, and
// every event queued before its time, lies ahead of it.
static __always_inline struct EventHeader MakeHeader(__u32 kind, __u32 process) {
  const __u32 losses = *(volatile __u64*)&lost_events;
  return (struct EventHeader){bpf_ktime_get_ns(), process, CurrentTid(), losses, kind};
}

// Returns whether there was room. The tracer drains on a timer, which spares the target an
// interrupt for each event.
static __always_inline int Emit(void* event, __u64 size) {
  if (bpf_ringbuf_output(&events, event, size, BPF_RB_NO_WAKEUP) == 0) return 1;
  __sync_fetch_and_add(&lost_events, 1);
  return 0;
}

static __always_inline void EmitLifecycle(__u32 kind, __u32 pid, __u32 parent) {
  struct LifecycleEvent event = {bpf_ktime_get_ns(), kind, pid, parent};
  if (bpf_ringbuf_output(&lifecycle, &event, sizeof(event), 0) != 0 && kind != kLifecycleWakeUp) {
    __sync_fetch_and_add(&lost_lifecycle_events, 1);
  }
}

// 0 if the address is not readable. A fault is slow, so the usual case of null is kept from it.
static __always_inline __u64 ReadWord(__u64 address) {
  __u64 word = 0;
  if (address >= 4096) bpf_probe_read_user(&word, sizeof(word), (void*)address);
  return word;
}

// Keeps an index in bounds in a way that the compiler cannot hide from the verifier.
#define AT_MOST(value, most)                                                  \
  ({                                                                          \
    __u64 bounded = (value);                                                  \
    asm volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(bounded) : "i"(most)); \
    bounded;                                                                  \
  })
