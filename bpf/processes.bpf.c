// Follows the job's processes through fork, exec, library loads and exit.
#include "bpf/cookie.h"

SEC("raw_tracepoint/sched_process_fork")
int OnFork(struct bpf_raw_tracepoint_args* context) {
  struct task_struct* parent = (struct task_struct*)context->args[0];
  struct task_struct* child = (struct task_struct*)context->args[1];
  const __u32 parent_pid = VisiblePid(parent);
  if (!bpf_map_lookup_elem(&followed, &parent_pid)) return 0;
  const __u32 pid = VisiblePid(child);
  if (pid == parent_pid) return 0;  // A thread.
  const struct FollowedProcess unprobed = {};
  if (bpf_map_update_elem(&followed, &pid, &unprobed, BPF_ANY) != 0) {
    __sync_fetch_and_add(&lost_lifecycle_events, 1);
    return 0;
  }
  const int shares_memory = BPF_CORE_READ(child, mm) == BPF_CORE_READ(parent, mm);
  EmitLifecycle(shares_memory ? kLifecycleVfork : kLifecycleFork, pid, parent_pid);
  return 0;
}

SEC("raw_tracepoint/sched_process_exec")
int OnExec(struct bpf_raw_tracepoint_args* context) {
  const __u32 pid = VisiblePid(CurrentTask());
  if (bpf_map_lookup_elem(&followed, &pid)) EmitLifecycle(kLifecycleExec, pid, 0);
  return 0;
}

SEC("raw_tracepoint/sched_process_exit")
int OnExit(struct bpf_raw_tracepoint_args* context) {
  struct task_struct* task = CurrentTask();
  const __u32 pid = VisiblePid(task);
  const struct FollowedProcess* process = bpf_map_lookup_elem(&followed, &pid);
  if (!process) return 0;
  if (BPF_CORE_READ(task, signal, live.counter) == 0) {
    if (uses_tracefs) bpf_map_delete_elem(&probed_processes, &pid);
    // Threads that exit together may each see 0, but only one can delete.
    if (bpf_map_delete_elem(&followed, &pid) != 0) return 0;
    EmitLifecycle(BPF_CORE_READ(task, signal, oom_mm) ? kLifecycleOutOfMemory : kLifecycleExit, pid,
                  0);
  } else if (process->process != 0) {
    struct EventHeader event = MakeHeader(kEventThreadExit, process->process);
    Emit(&event, sizeof(event));
  }
  return 0;
}

// _dl_debug_state, which the dynamic loader calls for debuggers. Its second call in each load
// comes after the libraries are mapped and before any of their code runs.
UPROBE
int OnLibraryLoad(struct pt_regs* regs) {
  const __u32 pid = VisiblePid(CurrentTask());
  const struct FollowedProcess* process = bpf_map_lookup_elem(&followed, &pid);
  if (!process) return 0;
  EmitLifecycle(kLifecycleLibraryLoad, pid, 0);
  const __u32 signal = process->hold_signal;
  if (signal != 0) bpf_send_signal_thread(signal);
  return 0;
}
