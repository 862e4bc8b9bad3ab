// The sampler's timer, and the scheduler's events that tell why a thread does not run.
#include "bpf/sample.h"

#define TASK_INTERRUPTIBLE 1
#define TASK_UNINTERRUPTIBLE 2

// Each processor has a timer. One for each thread would be set anew at every context switch.
SEC("perf_event")
int OnTimer(struct bpf_perf_event_data* tick) {
  struct ThreadClock* clock = CurrentClock();
  if (!clock) return 0;
  clock->owed.running += tick->sample_period;
  if (clock->owed.running >= sample_periods[CurrentClass()]) TakeSample(clock, 0);
  return 0;
}

static __always_inline void EnterPhase(struct ThreadClock* clock, __u32 phase, __u64 now) {
  // Processors' clocks may differ a little.
  const __u64 spent = now > clock->since ? now - clock->since : 0;
  if (clock->phase == kPhaseQueued) clock->owed.queued += spent;
  if (clock->phase == kPhaseThrottled) clock->owed.throttled += spent;
  if (clock->phase == kPhaseQueued || clock->phase == kPhaseThrottled) clock->all_queued += spent;
  if (clock->phase == kPhaseInSystemCall) clock->wait += spent;
  if (clock->phase == kPhaseStalled) clock->owed.blocked += spent;
  clock->phase = phase;
  clock->since = now;
}

static __always_inline __u32 PhaseWhenRunnable(struct task_struct* task) {
  const int is_throttled = bpf_core_field_exists(task->se.cfs_rq) &&
                           bpf_core_field_exists(task->se.cfs_rq->throttle_count) &&
                           task->se.cfs_rq->throttle_count > 0;
  return is_throttled ? kPhaseThrottled : kPhaseQueued;
}

static __always_inline __u32 PhaseWhenAsleep(struct task_struct* task) {
  if (task->__state & TASK_INTERRUPTIBLE) return kPhaseInSystemCall;
  const struct pt_regs* user = (void*)bpf_task_pt_regs(task);
  return (task->__state & TASK_UNINTERRUPTIBLE) && (long)SYSTEM_CALL_NUMBER(user) >= 0
             ? kPhaseInSystemCall
             : kPhaseStalled;
}

// sched_switch(is_preempted, previous, next)
SEC("tp_btf/sched_switch")
int OnSwitch(__u64* arguments) {
  struct task_struct* previous = (void*)arguments[1];
  struct Sampling* sampling = SamplingHere();
  if (!sampling) return 0;
  struct ThreadClock* leaving = ClockOf(previous);
  __u64 now = 0;
  // They are tested apart: the compiler would join two tests with an `|`, which Linux 6.1 refuses.
  if (leaving) {
    const int is_runnable = (__u8)arguments[0] || previous->__state == 0;
    now = bpf_ktime_get_ns();
    EnterPhase(leaving, is_runnable ? PhaseWhenRunnable(previous) : PhaseWhenAsleep(previous), now);
    ++leaving->switches;
    leaving->system_calls += sampling->system_calls;
  }
  sampling->system_calls = 0;
  sampling->has_switched = 1;
  struct ThreadClock* coming = ClockOf((void*)arguments[2]);
  if (coming) EnterPhase(coming, kPhaseRunning, now != 0 ? now : bpf_ktime_get_ns());
  return 0;
}

SEC("tp_btf/sched_wakeup")
int OnWakeUp(__u64* arguments) {
  struct task_struct* task = (void*)arguments[0];
  struct ThreadClock* clock = ClockOf(task);
  if (clock && clock->phase >= kPhaseInSystemCall)
    EnterPhase(clock, PhaseWhenRunnable(task), bpf_ktime_get_ns());
  return 0;
}
