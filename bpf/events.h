// What the probes send to userspace. Compiled as BPF C and as C++.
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
  kEventMapped,        // c10 has mapped shared memory or a file, for storages.
  kEventUnmapped,
  kEventExternal,       // A StorageEvent: a tensor has been made over somebody else's memory.
  kEventExternalFree,   // `address` is such a storage's handle.
  kEventRequiresGrad,   // A StorageEvent: the flag is being set on one of the storage's tensors.
  kEventPoolChanged,    // A PoolEvent, whose `bytes` are negative for a free.
  kEventPoolExhausted,  // A PoolEvent.
  kEventPinned,         // `bytes` is 0 if the memory is being released.
  kEventShimBatch,
  kEventThreadExit,
  kEventLabelMade,  // `address` is a new RecordFunction, which is the label's if one was just
                    // entered.
  kEventLabelEnd,   // `address` is that object, or a Span.
  kEventNodeMade,   // `address` is a backward node's, and `bytes` its fingerprint.
  kEventPythonStack,
  kEventPythonCode,
  kEventNativeStack,
  kEventBeat,
  // The sampler can interrupt the other probes, so its stacks are a stream of their own.
  kEventSampledStack,
  kEventSampledCode,
  kEventSampledNativeStack,
  kEventSample,  // Its stacks come just before it.
  // Each of these is a SiteEvent, which may be cut after `memory`.
  // `bytes` is how many samples it stands for, and `detail` whether the page is copied on a write.
  kEventPageFault,
  kEventRegionMapped,
  kEventRegionUnmapped,
  kEventPagesDropped,
  kEventArrayMade,
  kEventArrayFreed,
  kEventHeapEnd,           // brk has moved it to `address`.
  kEventHeapAlloc,         // `detail` is not 0 if it is sampled.
  kEventHeapAlignedAlloc,  // The same, by posix_memalign, as a tensor's block is.
  kEventHeapResize,
  kEventHeapFree,
  kEventRegionMoved,  // A RemapEvent.
};

// What has a beginning and an end that are two calls, and no object to tell it by.
enum Span { kSpanCompiledRegion, kSpanMarkedGpuCall };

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
  __u32 call;     // The low half of the probe's cookie: an index into the call plans.
  __u32 reading;  // The nanoseconds that the probe took before the header's time.
};

// An entry's CallEvent is followed by items. Each is an ItemHeader and `words` 64-bit words.
enum ItemKind {
  kItemTensor,  // Its sizes.
  kItemUnreadableTensor,
  kItemIntegers,
  kItemText,    // A name, ended by a zero byte.
  kItemNode,    // A backward node's address, vtable and fingerprint.
  kItemCount,   // How many arguments there were. Absent if they could not be read.
  kItemLaunch,  // A marked call's correlation id and flags. It comes first.
  kItemSchema,  // The bytes that a boxed op's lists of arguments and of results take.
};

struct ItemHeader {
  __u8 kind;
  __u8 dtype;
  __u16 position;  // Among the arguments.
  __u32 words;
};

enum { kMaxItemWords = 320, kMaxTextWords = 64, kMaxDimensions = 16, kMaxListedArguments = 48 };

enum { kMaxPythonFrames = 256 };

struct PythonFrame {
  __u64 code;
  __u64 position;     // The instruction's address, or in CPython 3.10 its index.
  __u64 first_local;  // `self`, in a method.
  __u64 module_type;  // The type of `self` in the outermost call of a module, and otherwise 0.
};

// How a thread's Python stack differs from the last one sent. It is cut after the changed frames.
struct StackEvent {
  struct EventHeader header;
  __u32 kept;  // The outermost frames that are as they were.
  __u32 truncated;
  struct PythonFrame changed[kMaxPythonFrames];  // Innermost first.
};

// A code object is described before its first use, since it may be gone by the time that
// userspace could look. The file comes first, then the line table in as many parts as it takes, and
// last the name.
enum CodePart { kCodeName, kCodeFile, kCodeLines };
enum { kCodePartBytes = 1024, kMaxLineTableParts = 256 };

struct CodeEvent {
  struct EventHeader header;
  __u64 code;
  __u32 first_line;
  __u16 part;
  __u16 size;
  __u8 bytes[kCodePartBytes];  // A whole str object, or the contents of a bytes object.
};

struct MemoryEvent {
  struct EventHeader header;
  __u64 address;
  __u64 bytes;
};

struct StorageEvent {
  struct MemoryEvent memory;
  __u64 deleter;
  __u64 handle;  // What the deleter will be called with.
};

struct PoolEvent {
  struct MemoryEvent memory;
  __u64 allocated_bytes;
  __u64 reserved_bytes;
  __u64 device;  // A c10::Device, in the low 16 bits.
};

enum { kMaxShimBatchBytes = 16 << 10 };

struct ShimBatchEvent {
  struct EventHeader header;
  __u64 size;
  __u8 bytes[kMaxShimBatchBytes];  // As in cupti_shim/wire.h.
};

struct SiteEvent {
  struct MemoryEvent memory;
  __u64 detail;
  __u64 native_stack;  // The key of a NativeStackEvent, or 0.
};

struct RemapEvent {
  struct MemoryEvent memory;
  __u64 new_address;
  __u64 new_bytes;
};

// A malloc of this size always gets a stack, and smaller ones in proportion.
enum { kHeapSampleBytes = 64 << 10 };

enum { kUnwindRegisters = 17, kStackPages = 9, kStackPageBytes = 4096 };

struct NativeStackEvent {
  struct EventHeader header;
  __u64 key;
  __u64 registers[kUnwindRegisters];
  __u64 address;  // Of the first page.
  __u64 page_count;
  __u8 pages[kStackPages][kStackPageBytes];
};

// Events that come between windows too start so.
struct MeteredHeader {
  struct EventHeader header;
  __u64 closed_at;  // As in the process's Meter.
};

struct BeatEvent {
  struct MeteredHeader start;
  __u64 cost;    // The Meter's, with its beat_cost.
  __u64 queued;  // All the time for which the thread has waited for a processor.
};

enum SampleFlag { kHoldsGil = 1, kWaitedForGil = 2, kCollectsGarbage = 4 };

// A thread's nanoseconds since its last sample.
struct ThreadTimes {
  __u64 running;
  __u64 queued;
  __u64 throttled;
  __u64 blocked;
};

struct SampleEvent {
  struct MeteredHeader start;
  struct ThreadTimes times;
  __u32 switches;
  __u32 flags;
};

// Lifecycle events have a ring of their own, so that a flood of ops cannot crowd them out.
enum LifecycleKind {
  kLifecycleFork,
  kLifecycleVfork,  // The child shares its parent's memory until it calls exec.
  kLifecycleExec,
  kLifecycleExit,
  kLifecycleOutOfMemory,  // An exit too.
  kLifecycleLibraryLoad,
  kLifecycleWakeUp,  // There are objects to read that may not live long.
};

struct LifecycleEvent {
  __u64 time;
  __u32 kind;
  __u32 pid;
  __u64 parent;
};
