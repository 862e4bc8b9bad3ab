// What the probes send to userspace, and what userspace tells them. Compiled as BPF C and as C++.
#pragma once

#include <linux/types.h>

enum EventKind {
  kEventOpEnter,
  kEventOpExit,
  kEventCatch,
  kEventTensorAlloc,
  kEventTensorFree,
  kEventAllocRequest,  // alloc_cpu was entered: `bytes` alone is known.
  kEventAllocResult,   // It returns: `address` alone is known.
  kEventThreadExit,
};

struct EventHeader {
  __u64 time;
  __u32 process;  // The high half of the probe's cookie: userspace's id for the process.
  __u32 tid;      // In the tracer's PID namespace.
  __u32 losses;   // How many events had been lost before this one was queued.
  __u32 kind;
};

struct CallEvent {
  struct EventHeader header;
  __u64 stack_pointer;
  __u32 name;  // The low half of the probe's cookie.
};

struct MemoryEvent {
  struct EventHeader header;
  __u64 address;
  __u64 bytes;
};

// Lifecycle events have a ring of their own, so that a flood of ops cannot crowd them out.
enum LifecycleKind {
  kLifecycleFork,
  kLifecycleVfork,  // The child shares its parent's memory until it calls exec.
  kLifecycleExec,
  kLifecycleExit,
  kLifecycleLibraryLoad,
};

struct LifecycleEvent {
  __u64 time;
  __u32 kind;
  __u32 pid;
  __u32 parent;
};

// A value of the `followed` map, whose key is a PID.
struct FollowedProcess {
  __u32 process;
  __u32 hold_signal;  // If not 0, raised at each library load for the tracer to intercept.
};
