// Reads the current thread's Python stack, and sends what changed. The functions that are not
// static are verified once each, which keeps the loops around them cheap to verify.
#pragma once

#include "bpf/thread_state.h"

#define MAX_PYTHON_THREADS 2048
#define RECENT_CODES 1024
#define FRAMES_AT_A_TIME 8  // A call costs about as much as the work for a frame.
#define DATA_STACK_REACH (16 << 10)
// A frame with this owner or a later one is the interpreter's own, and has no code.
#define FIRST_INTERNAL_OWNER 3

struct CodeKey {
  __u64 process;
  __u64 code;
};

struct KnownCode {
  __u64 fingerprint;
  __u64 calls_module;
};

// Code objects that have been described, each with a fingerprint in case its address is used again.
struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 32768);
  __type(key, struct CodeKey);
  __type(value, struct KnownCode);
} described SEC(".maps");

// The latest of them, where one load finds it: a hash of all the above, with calls_module for its
// lowest bit. An address has one slot, so what is described there anew displaces the old.
static __u64 recent_codes[RECENT_CODES];

static __always_inline __u64 ScratchAt(const struct ThreadState* thread, __u64 offset) {
  return thread->scratch[AT_MOST(offset / 8, 31)] >> (offset % 8 * 8);
}

// Looks at one thread state or interpreter. Returns whether to go on.
__noinline int SearchThreads(struct ThreadState* thread, __u64 thread_id) {
  if (!thread) return 0;
  const struct PythonOffsets* python = &thread->layout.python;
  if (thread->cursor == 0) {
    if (thread->interpreter == 0) return 0;
    thread->cursor = ReadWord(thread->interpreter + python->interpreter_threads);
    thread->interpreter = ReadWord(thread->interpreter + python->interpreter_next);
    return 1;
  }
  if (ReadWord(thread->cursor + python->thread_id) == thread_id) {
    thread->python_thread = thread->cursor;
    return 0;
  }
  thread->cursor = ReadWord(thread->cursor + python->thread_next);
  return 1;
}

static __always_inline __u64 TopFrame(const struct ThreadState* thread) {
  const struct PythonOffsets* python = &thread->layout.python;
  return python->has_cframe ? ReadWord(thread->anchor_frame + python->cframe_frame)
                            : thread->anchor_frame;
}

// An op runs without the GIL, so its thread is not Python's "current" one, and must be searched
// for.
static __always_inline __u64 FindTopFrame(struct ThreadState* thread) {
  const __u64 thread_id = THREAD_POINTER(bpf_get_current_task_btf());
  const struct PythonOffsets* python = &thread->layout.python;
  const __u64 top = TopFrame(thread);
  if (top != 0 && ReadWord(thread->python_thread + python->thread_id) == thread_id) return top;
  thread->python_thread = thread->cursor = 0;
  thread->interpreter = ReadWord(python->interpreters);
  for (int i = 0; i < MAX_PYTHON_THREADS && SearchThreads(thread, thread_id); ++i) {
  }
  thread->anchor_frame = ReadWord(thread->python_thread + python->thread_frame);
  return TopFrame(thread);
}

// Brings a frame into the window, and gives its offset there, or -1. From 3.11 a thread's frames
// lie back to back with the callers first, so one read of what precedes a frame serves many.
static __always_inline long ViewFrame(struct ThreadState* thread, __u64 address, __u64 size) {
  if (address < thread->window_start || address + size > thread->window_end) {
    const int has_neighbours =
        !thread->layout.python.has_frame_objects && thread->top_frame - address < DATA_STACK_REACH;
    const __u64 start = has_neighbours ? address & ~(kWindowBytes - 1UL) : address;
    thread->window_start = start;
    thread->window_end = address + size;
    if (bpf_probe_read_user(thread->window, AT_MOST(address + size - start, sizeof(thread->window)),
                            (void*)start))
      return -1;
  }
  return address - thread->window_start;
}

static __always_inline __u64 WindowAt(const struct ThreadState* thread, __u64 offset) {
  return thread->window[AT_MOST(offset / 8, sizeof(thread->window) / 8 - 1)] >> (offset % 8 * 8);
}

// Adds the frame at the cursor to the stack event. Returns whether to go on.
static __always_inline int WalkFrame(struct ThreadState* thread) {
  if (thread->cursor == 0) return 0;
  const struct PythonOffsets* python = &thread->layout.python;
  const __u64 address = thread->cursor;
  const long at =
      ViewFrame(thread, address,
                8 + (python->has_frame_objects ? python->frame_position : python->frame_locals));
  if (at < 0) return 0;
  thread->cursor = WindowAt(thread, at + python->frame_previous);
  if (!python->has_frame_objects &&
      (__u8)WindowAt(thread, at + python->frame_owner) >= FIRST_INTERNAL_OWNER)
    return 1;
  struct PythonFrame* frame =
      &thread->stack.changed[AT_MOST(thread->walked++, kMaxPythonFrames - 1)];
  // From 3.14 the low bits of a reference are tags.
  frame->code = WindowAt(thread, at + python->frame_code) & ~3UL;
  frame->position = WindowAt(thread, at + python->frame_position);
  if (python->has_frame_objects) {
    frame->position = (__u32)frame->position;
    frame->first_local = ReadWord(address + python->frame_locals);
  } else {
    frame->first_local = WindowAt(thread, at + python->frame_locals) & ~3UL;
  }
  return 1;
}

__noinline int WalkSomeFrames(struct ThreadState* thread) {
  if (!thread) return 0;
  for (int i = 0; i < FRAMES_AT_A_TIME; ++i) {
    if (!WalkFrame(thread)) return 0;
  }
  return 1;
}

// Returns whether the part was sent.
__noinline int SendCodePart(struct ThreadState* thread, __u64 part, __u64 address, __u64 size) {
  if (!thread) return 0;
  struct CodeEvent* event = &thread->code;
  size = AT_MOST(size, kCodePartBytes);
  event->part = part;
  event->size = bpf_probe_read_user(event->bytes, size, (void*)address) == 0 ? size : 0;
  event->header =
      MakeHeader(thread->is_samplers ? kEventSampledCode : kEventPythonCode, thread->process);
  if (Emit(event, __builtin_offsetof(struct CodeEvent, bytes) + size)) return 1;
  thread->failed = 1;
  return 0;
}

static __always_inline __u64 SizeOfStr(const struct PythonOffsets* python, __u64 str) {
  const __u64 length = ReadWord(str + 16);
  const __u64 state = ReadWord(str + 32);
  const int is_ascii = state >> 6 & 1;
  return (is_ascii ? python->ascii_data : python->compact_data) + length * (state >> 2 & 7);
}

// Whether the str is "_wrapped_call_impl", the name of nn.Module.__call__.
static __always_inline int NamesModuleCall(const struct PythonOffsets* python, __u64 name) {
  const union {
    char text[8];
    __u64 word;
  } start = {{'_', 'w', 'r', 'a', 'p', 'p', 'e', 'd'}};
  return ReadWord(name + 16) == 18 && ReadWord(name + python->ascii_data) == start.word;
}

// Returns whether the code is that of nn.Module.__call__.
__noinline int DescribeCode(struct ThreadState* thread, __u64 code) {
  if (!thread) return 0;
  const struct PythonOffsets* python = &thread->layout.python;
  const __u64 size = AT_MOST(python->code_lines + 8, sizeof(thread->scratch));
  if (bpf_probe_read_user(thread->scratch, size, (void*)code) != 0) return 0;
  const __u64 name = ScratchAt(thread, python->code_name);
  const __u64 file = ScratchAt(thread, python->code_file);
  const __u64 lines = ScratchAt(thread, python->code_lines);
  const __u32 first_line = ScratchAt(thread, python->code_first_line);
  __u64 fingerprint = ((name * 31 + file) * 31 + lines) * 31 + first_line;
  // What exec runs is freed at once, and the next snippet may get all the same addresses.
  if (first_line <= 1)
    fingerprint += ReadWord(file + SizeOfStr(python, file) - 8) * 31 + ReadWord(lines + 32);
  const struct CodeKey key = {thread->process, code};
  const __u64 place = MIX(MIX(0, key.process), code);
  __u64* recent = &recent_codes[(place >> 32) % RECENT_CODES];
  const __u64 hash = MIX(place, fingerprint) << 1;
  const __u64 difference = *(volatile __u64*)recent ^ hash;
  if (difference <= 1) return difference;
  const struct KnownCode* known = bpf_map_lookup_elem(&described, &key);
  if (known && known->fingerprint == fingerprint) {
    *recent = hash | known->calls_module;
    return known->calls_module != 0;
  }

  thread->code.code = code;
  thread->code.first_line = first_line;
  SendCodePart(thread, kCodeFile, file, SizeOfStr(python, file));
  const __u64 length = ReadWord(lines + 16);
  for (__u64 at = 0; at < kMaxLineTableParts * kCodePartBytes; at += kCodePartBytes) {
    if (at >= length || !SendCodePart(thread, kCodeLines, lines + 32 + at, length - at)) break;
  }
  if (thread->failed || !SendCodePart(thread, kCodeName, name, SizeOfStr(python, name))) return 0;
  const struct KnownCode learnt = {fingerprint, NamesModuleCall(python, name)};
  bpf_map_update_elem(&described, &key, &learnt, BPF_ANY);
  *recent = hash | learnt.calls_module;
  if (!thread->is_samplers) EmitLifecycle(kLifecycleWakeUp, 0, 0);
  return learnt.calls_module != 0;
}

// Compares the frame at that depth from the outermost with the one last sent. Addresses are used
// again, so the innermost frame's code and the outermost module's type are always looked at anew.
static __always_inline int CompareFrame(struct ThreadState* thread, __u32 depth) {
  if (depth >= thread->walked) return 0;
  struct PythonFrame* frame =
      &thread->stack.changed[AT_MOST(thread->walked - 1 - depth, kMaxPythonFrames - 1)];
  struct PythonFrame* sent = &thread->sent[AT_MOST(depth, kMaxPythonFrames - 1)];
  if (thread->stack.kept == depth && depth < thread->sent_count && depth + 1 < thread->walked &&
      frame->code == sent->code && frame->position == sent->position &&
      frame->first_local == sent->first_local &&
      (sent->module_type == 0 ||
       sent->module_type == ReadWord(frame->first_local + PYTHON_TYPE_OFFSET))) {
    thread->stack.kept = depth + 1;
  } else {
    const int is_outermost_module = DescribeCode(thread, frame->code) && !thread->in_module;
    frame->module_type =
        is_outermost_module ? ReadWord(frame->first_local + PYTHON_TYPE_OFFSET) : 0;
    *sent = *frame;
  }
  if (sent->module_type != 0) thread->in_module = 1;
  return 1;
}

__noinline int CompareSomeFrames(struct ThreadState* thread, __u32 depth) {
  if (!thread) return 0;
  for (int i = 0; i < FRAMES_AT_A_TIME; ++i) {
    if (!CompareFrame(thread, depth + i)) return 0;
  }
  return 1;
}

__noinline int SendStack(struct ThreadState* thread, __u64 top) {
  if (!thread) return 0;
  thread->cursor = thread->top_frame = top;
  thread->window_end = 0;
  thread->walked = thread->stack.kept = thread->failed = thread->in_module = 0;
  for (int i = 0; i < kMaxPythonFrames && WalkSomeFrames(thread); i += FRAMES_AT_A_TIME) {
  }
  thread->stack.truncated = thread->cursor != 0;
  for (__u32 i = 0; i < kMaxPythonFrames && CompareSomeFrames(thread, i); i += FRAMES_AT_A_TIME) {
  }
  const __u64 changed = AT_MOST(thread->walked - thread->stack.kept, kMaxPythonFrames);
  if (changed == 0 && thread->walked == thread->sent_count && !thread->resend) return 0;
  thread->stack.header =
      MakeHeader(thread->is_samplers ? kEventSampledStack : kEventPythonStack, thread->process);
  if (thread->failed || !Emit(&thread->stack, __builtin_offsetof(struct StackEvent, changed) +
                                                  changed * sizeof(struct PythonFrame))) {
    thread->failed = 1;
  }
  thread->resend = thread->failed;
  thread->sent_count = thread->failed ? 0 : thread->walked;
  return 0;
}

// Makes sure that userspace has the thread's stack. Returns 0 if that took an event that was lost.
// An op that another op calls has its caller's stack, unless Python has been entered in between,
// which changes one word of the thread state.
static __always_inline int UpdateStack(struct ThreadState* thread) {
  const struct PythonOffsets* python = &thread->layout.python;
  if (python->interpreters == 0) return 1;
  const __u64 current = ReadWord(thread->python_thread + python->thread_frame);
  if (thread->depth > 0 && !thread->resend && current == thread->anchor_frame &&
      thread->entry.stack_pointer < thread->anchor_stack_pointer) {
    return 1;
  }
  thread->depth = 0;
  thread->anchor_stack_pointer = thread->entry.stack_pointer;
  thread->anchor_frame = current;
  SendStack(thread, FindTopFrame(thread));
  return !thread->resend;
}
