// What userspace tells the probes. Compiled as BPF C and as C++.
#pragma once

#include <linux/types.h>

// A value of the `followed` map, whose key is a PID.
struct FollowedProcess {
  __u32 process;
  __u32 hold_signal;  // If not 0, raised at each library load for the tracer to intercept.
};

// A key of the `site_payloads` map.
struct SiteKey {
  __u64 event;  // The cookie of its tracefs event.
  __u64 file_offset;
};
enum { kMaxTracefsSites = 131072 };

enum { kMeters = 4096, kBeatLabelWords = 8 };

// What a process's uprobes have cost, and whether they report. Its id picks one of kMeters.
struct Meter {
  __u64 closed_at;      // 0 while its window is open.
  __u64 cost;           // Nanoseconds: a bare trap for each hit, and the time spent on reading.
  __u64 sampling;       // The nanoseconds that samples have taken from it.
  __u64 stack_reading;  // The part of those for faults and mappings, had none been skipped.
  __u64 sites_to_skip;  // How many of them go with no stack, for each that has one.
  __u64 mapping_calls;
  __u64 running;  // By samples, of the threads that they are charged to.
  __u64 runnable;
  __u64 array_hits;  // These are in the cost too.
  __u64 beat_cost;   // Between windows. It is not in the cost.
  __u64 beats;
  __u64 beat_hits;
  __u32 hits_per_beat;
  __u32 closes_at_beat;
  __u64 beat_label[kBeatLabelWords];  // The label whose hits count. Zero if the site is an op's.
};

// Main threads are sampled at a rate of their own, so that a large pool cannot crowd them out.
enum ThreadClass { kMainThreads, kOtherThreads, kThreadClasses };

// The part of CPython's GIL that waiting threads sleep on, and its words.
enum { kGilBytes = 208, kGilHolderOffset = 8, kGilLockedOffset = 16 };

// What a probed function is, and so what to read at its entry.
enum CallKind {
  kCallOp,        // Its arguments are as the plan lists them.
  kCallBoxed,     // Dispatcher::callBoxed: the subject is the op, and the next slot its stack.
  kCallEvaluate,  // Engine::evaluate_function: the subject is the node.
  kCallNode,      // Node::operator(): the subject is the node, and the next slot its inputs.
  kCallFunction,  // Function.apply: the subject is the class, and the next slot its arguments.
  kCallKernel,    // The Python entry point of a kernel that Inductor generated.
  kCallGpu,       // One of CUDA's functions.
  // From here on no exit is probed.
  kCallLabel,      // The subject is a std::string. The label outlives the call.
  kCallRegion,     // The subject is a C string. So does the region.
  kCallGpuMarker,  // The shim's marker for the beginning of a call of CUDA's.
  kCallGpuEntry,   // One of CUDA's launches, whose end cannot be found.
};

// The payload of a probe on a function that makes a storage, or gives one its role.
enum BirthSite {
  kBirthReported,
  kBirthRequested,
  kBirthMapped,
  kBirthExternalBegins,
  kBirthExternalEnds,
  kBirthRequiresGrad,
  kBirthRefused,  // From here on they are probed between windows too.
  kBirthPinningNew,
  kBirthPinningGiven,
  kBirthPinningEnds,
  kBirthUnpinning,
};

// The payload of a probe on the entry of a function that allocates.
enum HeapSite {
  kHeapMalloc,
  kHeapCalloc,
  kHeapRealloc,
  kHeapReallocArray,
  kHeapAligned,
  kHeapPosixMemalign,
};
enum { kHeapReturnsAreProbed = 256 };  // Added to it, where no uretprobe is used.

// The payload of a probe where such a function ends.
enum HeapEnd {
  kHeapReturns,
  kHeapHasReturned,  // A uretprobe.
  kHeapEndsInFill,   // It jumps to memset or memcpy, which returns its first argument.
};

enum ArgumentType {
  kArgumentTensor,
  kArgumentOptionalTensor,     // std::optional, whose flag follows the value.
  kArgumentOldOptionalTensor,  // c10::optional, whose flag comes first.
  kArgumentIntegers,           // A pointer, and in the next slot a count.
  kArgumentBool,
  kArgumentThreeBools,
  kArgumentLostTensor,  // Its place is not known.
};

// Slots number the integer argument registers, and after them the words on the stack.
struct ArgumentPlan {
  __u8 type;
  __u8 slot;
  __u8 position;
};

enum { kMaxPlannedArguments = 20, kMaxCallPlans = 16384, kUnknownArgumentCount = 255 };

struct CallPlan {
  __u8 kind;
  __u8 subject_slot;
  __u8 planned;         // How many of `arguments` are in use.
  __u8 argument_count;  // All that the function has.
  struct ArgumentPlan arguments[kMaxPlannedArguments];
};

// Offsets within CPython's structs. See target/python_layout.h.
struct PythonOffsets {
  __u64 interpreters;  // The address of the list's head. 0 if there is no Python to read.
  __u64 gil;           // The address of the GIL's struct, or 0 if it is not known.
  __u64 collecting;    // That of the garbage collector's flag, or 0.
  __u16 interpreter_next, interpreter_threads;
  __u16 thread_next, thread_id, thread_frame, cframe_frame;
  __u16 frame_previous, frame_code, frame_position, frame_locals, frame_owner;
  __u16 code_name, code_file, code_lines, code_first_line;
  __u16 ascii_data, compact_data, tuple_items;
  __u16 has_cframe, has_frame_objects;
};

// A value of the `layouts` map, whose key is userspace's id for a process.
struct TargetLayout {
  struct PythonOffsets python;
  __u64 python_node_vtable;  // Of torch::autograd::PyNode, or 0.
  __u64 undefined_tensor;    // The TensorImpl that every undefined tensor shares.
  __u16 python_node_object;
  __u16 tensor_sizes;  // The offset of TensorImpl::sizes_and_strides_, or 0 if it is not known.
  __u16 string_size;
};
