// Where resident memory comes from: a sample of page faults, and the calls that map and unmap.
#include "bpf/cookie.h"
#include "bpf/native_stack.h"
#include "bpf/sample.h"

#define MAP_SHARED 0x01
#define MAP_ANONYMOUS 0x20
#define MADV_DONTNEED 4
#define MADV_REMOVE 9
#define MAX_ERRNO 4095
#define SMALL_MAPPING_BYTES (128 << 10)

static __always_inline int EmitSite(struct SiteEvent* event, __u32 kind, __u32 process) {
  event->memory.header = MakeHeader(kind, process);
  Emit(event, sizeof(*event));
  return 0;
}

// It stands for `weight` events, or if that is 0 is of a kind that is never skipped.
static __always_inline int EmitWithStacks(struct SiteEvent* event, __u32 kind, __u32 process,
                                          const struct pt_regs* user, __u32 weight) {
  struct ThreadState* thread = CurrentThread(1);
  const __u64 started = bpf_ktime_get_ns();
  if (thread) event->native_stack = NoteStacks(thread, process, user, 0);
  EmitSite(event, kind, process);
  struct Meter* meter = thread ? MeterToCharge(thread) : 0;
  if (!meter) return 0;
  const __u64 reading = AT_MOST(bpf_ktime_get_ns() - started, MOST_READING_NANOSECONDS);
  meter->stack_reading += reading * weight;
  // The kernel's count of all the faults before this one, or the other call of a mapping's two.
  meter->sampling += reading + weight * trap_cost;
  return 0;
}

// How many events this one stands for, or 0 if it is to be skipped. By chance, since a count would
// keep step with the size of some block.
static __always_inline __u32 WeightOfSite(__u32 process) {
  const __u32 weight = MeterOf(process)->sites_to_skip + 1;
  return weight <= 1 || bpf_get_prandom_u32() % weight == 0 ? weight : 0;
}

SEC("perf_event")
int OnPageFault(struct bpf_perf_event_data* sample) {
  const __u32 process = CurrentProcess();
  const __u32 weight = process != 0 ? WeightOfSite(process) : 0;
  if (weight == 0) return 0;
  struct SiteEvent event = {.memory = {.address = sample->addr, .bytes = weight}};
  // This runs before the fault is handled. If the page can be read already, it is to be copied.
  __u8 byte;
  event.detail = bpf_probe_read_user(&byte, 1, (void*)event.memory.address) == 0;
  // The kernel may be what faulted, as when a read() fills a new buffer.
  return EmitWithStacks(&event, kEventPageFault, process, UserRegisters(), weight);
}

// A file's mapping, or one that is skipped, may still have replaced something. Its pages then go by
// their faults.
static __always_inline int EmitMapping(struct SiteEvent* event, __u32 process,
                                       const struct pt_regs* call) {
  const __u64 flags = SYSTEM_CALL_ARGUMENT_4(call);
  const int may_skip = !(flags & MAP_SHARED) && event->memory.bytes < SMALL_MAPPING_BYTES;
  const __u32 weight = may_skip ? WeightOfSite(process) : 0;
  if (!(flags & (MAP_ANONYMOUS | MAP_SHARED)) || (may_skip && weight == 0))
    return EmitSite(event, kEventRegionUnmapped, process);
  return EmitWithStacks(event, kEventRegionMapped, process, call, weight);
}

// Not inlined: with a walk of Python frames, its caller nears the 512 bytes of stack that there
// are.
static __noinline int EmitRemap(const struct pt_regs* call, __u64 result, __u32 process) {
  struct RemapEvent event = {
      {MakeHeader(kEventRegionMoved, process), ARGUMENT_1(call), ARGUMENT_2(call)},
      result,
      ARGUMENT_3(call)};
  Emit(&event, sizeof(event));
  return 0;
}

static __always_inline int NoteMapping(const struct pt_regs* call, __u64 result) {
  const __u64 number = SYSTEM_CALL_NUMBER(call);
  if (number != kMmap && number != kMunmap && number != kBrk && number != kMremap &&
      number != kMadvise)
    return 0;
  const __u32 process = result >= -(__u64)MAX_ERRNO ? 0 : CurrentProcess();
  if (process == 0) return 0;
  ++MeterOf(process)->mapping_calls;
  struct SiteEvent event = {.memory = {.address = ARGUMENT_1(call), .bytes = ARGUMENT_2(call)}};
  switch (number) {
    case kMmap:
      event.memory.address = result;
      return EmitMapping(&event, process, call);
    case kMunmap:
      return EmitSite(&event, kEventRegionUnmapped, process);
    case kBrk:
      event.memory.address = result;
      return EmitSite(&event, kEventHeapEnd, process);
    case kMremap:
      return EmitRemap(call, result, process);
    default: {
      const int drops = ARGUMENT_3(call) == MADV_DONTNEED || ARGUMENT_3(call) == MADV_REMOVE;
      return drops ? EmitSite(&event, kEventPagesDropped, process) : 0;
    }
  }
}

// It runs for every system call on the machine, so one program serves both subjects.
SEC("tp_btf/sys_exit")
int OnSystemCall(__u64* arguments) {
  const struct pt_regs* registers = (void*)arguments[0];
  SampleWait();
  return NoteMapping(registers, arguments[1]);
}

// These probes report between windows too.
static __always_inline void CountArrayHit(__u32 process) {
  IsInWindow(process);
  ++MeterOf(process)->array_hits;
}

// PyTraceMalloc_Track(domain, address, bytes), which numpy calls for each array's data whether or
// not tracemalloc is on. An array often takes pages that a tensor touched first.
UPROBE
int OnArrayMade(struct pt_regs* regs) {
  CountArrayHit(ProcessOfProbe(regs));
  struct SiteEvent event = {.memory = {.address = ARGUMENT_2(regs), .bytes = ARGUMENT_3(regs)}};
  const __u64 to_next_page = -event.memory.address % kStackPageBytes;
  if (event.memory.bytes <= to_next_page) return 0;  // A page goes by its first byte.
  return EmitWithStacks(&event, kEventArrayMade, ProcessOfProbe(regs), regs, 0);
}

// PyTraceMalloc_Untrack(domain, address)
UPROBE
int OnArrayFreed(struct pt_regs* regs) {
  CountArrayHit(ProcessOfProbe(regs));
  struct MemoryEvent event = {MakeHeader(kEventArrayFreed, ProcessOfProbe(regs)), ARGUMENT_2(regs)};
  Emit(&event, sizeof(event));
  return 0;
}
