// Takes a sample of the current thread: its stacks, and where its time has gone since its last one.
#pragma once

#include "bpf/native_stack.h"

#define BYSTANDER_SLOTS 4096
#define BURST_SLICE_BITS 26  // 67 ms.
#define MOST_SAMPLES_IN_A_SLICE 100

enum Phase { kPhaseRunning, kPhaseQueued, kPhaseThrottled, kPhaseInSystemCall, kPhaseStalled };

// The scheduler's probes only add to these. Stacks are read when the thread runs again.
struct ThreadClock {
  __u32 process;  // 0 if it is no longer traced.
  __u32 version;
  __u64 since;
  __u32 phase;
  __u32 switches;
  __u32 system_calls;
  __u32 last_processor;
  __u64 python_thread;
  __u64 all_queued;
  struct ThreadTimes owed;  // Its `blocked` is the time outside system calls, as in page faults.
  __u64 wait;               // In the current system call.
  __u64 short_waits;        // The sum of those that were too short for a sample of their own.
};

struct {
  __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
  __uint(map_flags, BPF_F_NO_PREALLOC);
  __type(key, int);
  __type(value, struct ThreadClock);
} clocks SEC(".maps");

struct Sampling {
  __u32 has_switched;  // Since the last system call ended here.
  __u32 system_calls;  // The current thread's, that its clock does not have yet.
  __u32 is_busy;
  __u32 last_thread;
  struct SampleEvent event;  // On the stack, it would leave a walk of frames too little room.
  struct ThreadState thread;
};

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, struct Sampling);
} samplings SEC(".maps");

// The time that a sample stands for, by ThreadClass. With 0 none is taken.
__u64 sample_periods[kThreadClasses];
__u64 samples_taken[kThreadClasses];
// Userspace raises it when `followed` changes, and now and then since thread ids are used again.
__u32 followed_version;
// Threads that were found not to be traced, so that their system calls stay cheap.
static __u64 bystanders[BYSTANDER_SLOTS];

static struct Burst {
  __u64 slice;
  __u64 samples;
} bursts[kThreadClasses];

static __always_inline struct Sampling* SamplingHere(void) {
  const __u32 only = 0;
  return bpf_map_lookup_elem(&samplings, &only);
}

static __always_inline __u32 CurrentClass(void) {
  const __u64 ids = bpf_get_current_pid_tgid();
  return (__u32)ids == ids >> 32 ? kMainThreads : kOtherThreads;
}

// Null for a pool's threads, which are sampled side by side with the one that they serve, and add
// nothing to its time.
static __always_inline struct Meter* MeterToCharge(const struct ThreadState* thread) {
  return thread->python_thread != 0 || CurrentClass() == kMainThreads ? MeterOf(thread->process)
                                                                      : 0;
}

// What cannot be timed is reckoned in traps: the interrupt, and the tracepoints since the last one.
static __always_inline void ChargeSample(const struct ThreadState* thread,
                                         const struct ThreadClock* clock,
                                         const struct ThreadTimes* times, __u64 started) {
  struct Meter* meter = MeterToCharge(thread);
  if (!meter) return;
  meter->sampling += bpf_ktime_get_ns() - started +
                     trap_cost * (3 * 64 + 24 * clock->switches + clock->system_calls) / 64;
  meter->running += times->running;
  meter->runnable += times->running + times->queued + times->throttled;
}

static __always_inline struct ThreadClock* ClockOf(struct task_struct* task) {
  return bpf_task_storage_get(&clocks, task, 0, 0);
}

// Null unless the current thread is traced.
static __always_inline struct ThreadClock* CurrentClock(void) {
  struct task_struct* task = bpf_get_current_task_btf();
  const __u32 version = *(volatile __u32*)&followed_version;
  const __u64 mark = (__u64)version << 32 | (__u32)task->pid;
  __u64* bystander = &bystanders[mark % BYSTANDER_SLOTS];
  if (*bystander == mark) return 0;
  struct ThreadClock* clock = ClockOf(task);
  if (clock && clock->version == version && clock->process != 0) return clock;
  const __u32 process = CurrentProcess();
  if (process == 0) {
    if (clock) clock->process = 0;
    *bystander = mark;
    return 0;
  }
  if (!clock) clock = bpf_task_storage_get(&clocks, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
  if (!clock) return 0;
  if (clock->process != process) *clock = (struct ThreadClock){.process = process};
  clock->version = version;
  return clock;
}

static __always_inline __u32 InterpreterFlags(const struct ThreadState* thread,
                                              const struct pt_regs* user, __u64 wait) {
  const struct PythonOffsets* python = &thread->layout.python;
  if (python->gil == 0) return 0;
  if (wait != 0 && SYSTEM_CALL_NUMBER(user) == kFutex && ARGUMENT_1(user) - python->gil < kGilBytes)
    return kWaitedForGil;
  if (thread->python_thread == 0 || (__u32)ReadWord(python->gil + kGilLockedOffset) != 1 ||
      ReadWord(python->gil + kGilHolderOffset) != thread->python_thread)
    return 0;
  return (__u32)ReadWord(python->collecting) != 0 ? kHoldsGil | kCollectsGarbage : kHoldsGil;
}

static __always_inline void SendSampledStack(struct Sampling* sampling, struct ThreadClock* clock) {
  struct ThreadState* thread = &sampling->thread;
  const __u32 tid = bpf_get_current_pid_tgid();
  const __u32 processor = bpf_get_smp_processor_id() + 1;
  thread->is_samplers = 1;
  Refresh(thread, clock->process);
  if (sampling->last_thread != tid || clock->last_processor != processor) {
    thread->sent_count = 0;
    // With no Python, no stack would ever be sent to clear it.
    thread->resend = thread->layout.python.interpreters != 0;
  }
  sampling->last_thread = tid;
  clock->last_processor = processor;
  thread->python_thread = clock->python_thread;
  UpdateStack(thread);
  clock->python_thread = thread->python_thread;
}

// Userspace lowers the rate within a second. This bounds what hundreds of threads cost until then.
static __always_inline int MaySample(__u64 time) {
  struct Burst* burst = &bursts[CurrentClass()];
  if (burst->slice != time >> BURST_SLICE_BITS) *burst = (struct Burst){time >> BURST_SLICE_BITS};
  return ++burst->samples <= MOST_SAMPLES_IN_A_SLICE;
}

// A sample is of a wait that has just ended or, if `wait` is 0, of the thread running. Returns
// whether it was taken: the timer can interrupt another on its processor.
static __always_inline int TakeSample(struct ThreadClock* clock, __u64 wait) {
  struct Sampling* sampling = SamplingHere();
  const __u64 started = bpf_ktime_get_ns();
  // Samples must not crowd the ops out of the ring. Their time is owed until there is room.
  const __u64 eighths_full = 8 * bpf_ringbuf_query(&events, BPF_RB_AVAIL_DATA) /
                             bpf_ringbuf_query(&events, BPF_RB_RING_SIZE);
  if (!sampling || *(volatile __u32*)&sampling->is_busy || eighths_full >= 6 || !MaySample(started))
    return 0;
  *(volatile __u32*)&sampling->is_busy = 1;
  SendSampledStack(sampling, clock);
  const struct pt_regs* user = UserRegisters();
  struct SampleEvent* event = &sampling->event;
  event->start.header = MakeHeader(kEventSampledNativeStack, clock->process);
  event->start.closed_at = MeterOf(clock->process)->closed_at;
  event->times = clock->owed;
  event->switches = clock->switches;
  event->flags = InterpreterFlags(&sampling->thread, user, wait);
  if (wait != 0) {
    event->times.running = 0;
    event->times.blocked = wait;
  } else {
    clock->owed.running = clock->owed.blocked = 0;
  }
  clock->owed.queued = clock->owed.throttled = 0;
  if (!sampling->thread.resend) {
    if (eighths_full < 2) SendNativeStack(event->start.header, 0, user);
    event->start.header.kind = kEventSample;
    Emit(event, sizeof(*event));
  }
  __sync_fetch_and_add(&samples_taken[CurrentClass()], 1);
  clock->system_calls += sampling->system_calls;
  ChargeSample(&sampling->thread, clock, &event->times, started);
  clock->switches = clock->system_calls = sampling->system_calls = 0;
  *(volatile __u32*)&sampling->is_busy = 0;
  return 1;
}

// At the end of a system call. A long wait gets a sample with its true length. Short ones add up,
// and the one that completes a period stands for it, so each is picked in proportion to its length.
static __always_inline void SampleWait(void) {
  struct Sampling* sampling = SamplingHere();
  if (!sampling) return;
  ++sampling->system_calls;
  // Most calls do not wait, and these are all the machine's.
  if (!sampling->has_switched) return;
  sampling->has_switched = 0;
  struct ThreadClock* clock = CurrentClock();
  if (!clock || clock->wait == 0) return;
  const __u64 period = sample_periods[CurrentClass()];
  __u64 wait = clock->wait;
  clock->wait = 0;
  if (period == 0) return;
  if (wait < period) {
    clock->short_waits += wait;
    if (clock->short_waits < period) return;
    clock->short_waits -= period;
    wait = period;
  }
  // What could not be sampled when it ended is paid with this one, up to as much again.
  const __u64 arrears = clock->short_waits < period ? 0
                        : clock->short_waits < wait ? clock->short_waits
                                                    : wait;
  if (TakeSample(clock, wait + arrears)) {
    clock->short_waits -= arrears;
  } else {
    clock->short_waits += wait;
  }
}
