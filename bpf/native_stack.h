// Sends a copy of the current thread's registers and stack, for userspace to unwind.
#pragma once

#include "bpf/python_stack.h"

#define MOST_COPIES_A_SECOND 400

// The keys of the stacks that have been sent.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 32768);
  __type(key, __u64);
  __type(value, __u8);
} sent_stacks SEC(".maps");

static __u64 copying_second;
static __u64 copies_in_second;

static __always_inline int MayCopy(__u64 time) {
  if (copying_second != time >> 30) {
    copying_second = time >> 30;
    copies_in_second = 0;
  }
  return ++copies_in_second <= MOST_COPIES_A_SECOND;
}

// Returns whether there was room. With none, a sample only lacks its native frames, which is no
// loss of events.
static __always_inline int SendNativeStack(struct EventHeader header, __u64 key,
                                           const struct pt_regs* user) {
  struct NativeStackEvent* event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
  if (!event) return 0;
  event->header = header;
  event->key = key;
  SaveForUnwinding(event->registers, user);
  event->address = STACK_POINTER(user) & ~(kStackPageBytes - 1UL);
  int pages = 0;
  while (pages < kStackPages &&
         bpf_probe_read_user(event->pages[pages], kStackPageBytes,
                             (void*)(event->address + pages * kStackPageBytes)) == 0) {
    ++pages;
  }
  event->page_count = pages;
  bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
  return 1;
}

// The current thread's, even if it is in the kernel. They are read in place: with a copy on the
// stack, a walk of Python frames exceeds what Linux 6.1 allows.
static __always_inline const struct pt_regs* UserRegisters(void) {
  return (void*)bpf_task_pt_regs(bpf_get_current_task_btf());
}

// Makes sure that userspace has the thread's Python stack, and gives a key for its native one, or
// 0. Copying and unwinding are dear, so a stack is sent once, and known afterwards by its innermost
// instruction, its depth, its Python instruction and `caller`.
static __always_inline __u64 NoteStacks(struct ThreadState* thread, __u32 process,
                                        const struct pt_regs* user, __u64 caller) {
  Refresh(thread, process);
  thread->entry.stack_pointer = STACK_POINTER(user);
  UpdateStack(thread);
  __u64 key = MIX(MIX(MIX(process, INSTRUCTION_POINTER(user)), STACK_POINTER(user)), caller);
  if (thread->sent_count > 0) {
    const struct PythonFrame* top =
        &thread->sent[AT_MOST(thread->sent_count - 1, kMaxPythonFrames - 1)];
    key = MIX(MIX(key, top->code), top->position);
  }
  key |= 1;
  if (bpf_map_lookup_elem(&sent_stacks, &key)) return key;

  const struct EventHeader header = MakeHeader(kEventNativeStack, process);
  if (!MayCopy(header.time) || !SendNativeStack(header, key, user)) return 0;
  const __u8 is_sent = 1;
  bpf_map_update_elem(&sent_stacks, &key, &is_sent, BPF_ANY);
  return key;
}
