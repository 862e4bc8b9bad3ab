// The few kernel fields that the probes read. libbpf fits the offsets to the running kernel.
#pragma once

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
  unsigned int inum;
};

struct pid_namespace {
  struct ns_common ns;
};

struct upid {
  int nr;
  struct pid_namespace* ns;
};

struct pid {
  unsigned int level;
  struct upid numbers[];
};

typedef struct {
  int counter;
} atomic_t;

struct mm_struct;

struct signal_struct {
  atomic_t live;
  struct mm_struct* oom_mm;  // Set in a victim of the out-of-memory killer.
};

struct thread_struct {
  unsigned long fsbase;
};

struct cfs_rq {
  int throttle_count;
};

struct sched_entity {
  struct cfs_rq* cfs_rq;
};

struct trace_uprobe {
  unsigned long offset;
};

struct uprobe_dispatch_data {
  struct trace_uprobe* tu;
};

struct uprobe_task {
  unsigned long vaddr;  // While a tracefs uprobe fires, the address of its uprobe_dispatch_data.
};

struct task_struct {
  unsigned int __state;
  struct sched_entity se;
  int pid;
  int tgid;
  struct mm_struct* mm;
  struct task_struct* group_leader;
  struct pid* thread_pid;
  struct signal_struct* signal;
  struct uprobe_task* utask;
  struct thread_struct thread;
};

#pragma clang attribute pop
