// What the probes keep for each thread. A probe can be preempted, so its buffers are here and not
// in a per-CPU map.
#pragma once

#include "bpf/common.h"

#define PYTHON_TYPE_OFFSET 8

enum { kWindowBytes = 2048 };

struct HeapCall {
  __u64 stack_pointer;   // At its entry. 0 if the thread is in none.
  __u64 return_address;  // 0 under a uretprobe, which replaces it.
  __u64 bytes;
  __u64 result;  // Where posix_memalign will put it.
};

// The call of CUDA's that the thread is in, if `bytes` is not 0.
struct Pinning {
  __u64 address;
  __u64 bytes;
  __u64 is_new;  // `address` is where the call will put the address.
};

struct ThreadState {
  __u32 process;  // If this differs from the probe's, the rest is stale.
  __u32 layouts_version;
  __u32 is_samplers;  // It is a processor's, and serves whichever thread is sampled there.
  struct TargetLayout layout;
  struct EntryRegisters entry;

  // Calls that are open since the Python stack was last read, and where that was.
  __u32 depth;
  __u64 anchor_stack_pointer;
  __u64 anchor_frame;  // The thread state's pointer to its frames.

  __u64 python_thread;  // Its PyThreadState, or 0.
  __u64 cursor;         // The next object of whichever list is being walked.
  __u64 interpreter;
  __u32 walked;
  __u32 sent_count;
  __u32 in_module;  // A frame further out is a call of a module.
  __u32 failed;     // An event of the stack being sent was lost.
  __u32 resend;     // Userspace does not have the last stack that was read.
  __u64 top_frame;
  __u64 window_start;
  __u64 window_end;
  __u64 scratch[32];

  __u64 made_tensor;  // Where the call of make_tensor that it is in will put its result.
  struct HeapCall heap_call;
  struct Pinning pinning;

  __u32 word_count;
  __u32 overflowed;
  struct CallEvent call;
  // They follow `call` directly. The slack lets an item be written before its size is checked.
  __u64 words[kMaxItemWords + kMaxTextWords + 2];

  // What every op needs lies above, close together, since a large op leaves the caches cold.
  __u64 window[kWindowBytes / 8 + 32];  // A copy of the target's memory around its frames.
  struct StackEvent stack;
  struct PythonFrame sent[kMaxPythonFrames];  // Outermost first.
  struct CodeEvent code;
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

// Userspace raises it after it changes a layout, since a process can gain Python after its first
// op, and at a window's edges, where calls end unseen.
__u32 layouts_version;

static __always_inline void Refresh(struct ThreadState* thread, __u32 process) {
  const __u32 version = *(volatile __u32*)&layouts_version;
  if (thread->process == process && thread->layouts_version == version) return;
  if (thread->process != process) {
    thread->process = process;
    thread->sent_count = 0;
    thread->python_thread = 0;
    thread->layout = (struct TargetLayout){};
  }
  thread->layouts_version = version;
  thread->depth = 0;
  const struct TargetLayout* layout = bpf_map_lookup_elem(&layouts, &process);
  if (layout) thread->layout = *layout;
}
