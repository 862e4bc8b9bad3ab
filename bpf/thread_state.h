// What the probes keep for each thread. A probe can be preempted, so its buffers are here and not
// in a per-CPU map.
#pragma once

#include "bpf/common.h"

struct ThreadState {
  __u32 process;  // If this differs from the probe's, the rest is stale.
  struct TargetLayout layout;
  struct EntryRegisters entry;

  // Calls that are open since the Python stack was last read, and where that was.
  __u32 depth;
  __u64 anchor_stack_pointer;
  __u64 anchor_frame;
  __u64 anchor_position;

  __u64 python_thread;  // Its PyThreadState, or 0.
  __u64 cursor;         // The next object of whichever list is being walked.
  __u64 interpreter;
  __u32 walked;
  __u32 sent_count;
  __u32 failed;  // An event of the stack being sent was lost.
  __u32 resend;  // Userspace does not have the last stack that was read.
  struct PythonFrame sent[kMaxPythonFrames];  // Outermost first.
  struct StackEvent stack;
  struct CodeEvent code;
  __u64 scratch[32];

  __u32 word_count;
  __u32 overflowed;
  struct CallEvent call;
  // They follow `call` directly. The slack lets an item be written before its size is checked.
  __u64 words[kMaxItemWords + kMaxTextWords + 2];
};

// Preallocated, since a probe cannot allocate anything this large. The ops of a thread for which
// there is no room count as lost.
struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 2048);
  __type(key, __u32);
  __type(value, struct ThreadState);
} threads SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __uint(max_entries, 4096);
  __type(key, __u32);
  __type(value, struct TargetLayout);
} layouts SEC(".maps");

static struct ThreadState blank_thread;

// Null if the thread has none yet and `create` is 0, or if there is no room.
static __always_inline struct ThreadState* CurrentThread(int create) {
  const __u32 tid = bpf_get_current_pid_tgid();
  struct ThreadState* thread = bpf_map_lookup_elem(&threads, &tid);
  if (thread || !create || bpf_map_update_elem(&threads, &tid, &blank_thread, BPF_NOEXIST) != 0)
    return thread;
  return bpf_map_lookup_elem(&threads, &tid);
}

// A process can gain its Python or its libc10 after its first op, so the layout is copied each
// time.
static __always_inline void Refresh(struct ThreadState* thread, __u32 process) {
  if (thread->process != process) {
    thread->process = process;
    thread->depth = thread->sent_count = 0;
    thread->python_thread = 0;
    thread->layout = (struct TargetLayout){};
  }
  const struct TargetLayout* layout = bpf_map_lookup_elem(&layouts, &process);
  if (layout) thread->layout = *layout;
}
