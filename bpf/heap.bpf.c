// malloc and its family. Only a thread's outermost call counts: they are built on one another.
#include "bpf/cookie.h"
#include "bpf/native_stack.h"

static __always_inline int EmitHeapAddress(struct pt_regs* regs, __u32 kind, __u64 address) {
  return address != 0 ? EmitAddress(regs, kind, address, 0) : 0;
}

UPROBE
int OnHeapCall(struct pt_regs* regs) {
  const __u32 site = CookieOf(regs);
  struct ThreadState* thread = CurrentThread(1);
  if (!thread) {
    __sync_fetch_and_add(&lost_events, 1);
    return 0;
  }
  struct HeapCall* call = &thread->heap_call;
  // A call whose return address is gone has left unseen. A tail call takes its caller's place.
  if (call->stack_pointer > STACK_POINTER(regs) &&
      (call->return_address == 0 || call->return_address == ReadWord(call->stack_pointer)))
    return 0;
  *call = (struct HeapCall){.stack_pointer = STACK_POINTER(regs), .bytes = ARGUMENT_1(regs)};
  if (site & kHeapReturnsAreProbed) call->return_address = ReadWord(STACK_POINTER(regs));
  switch (site & ~kHeapReturnsAreProbed) {
    case kHeapCalloc:
      call->bytes *= ARGUMENT_2(regs);
      return 0;
    case kHeapAligned:
      call->bytes = ARGUMENT_2(regs);
      return 0;
    case kHeapPosixMemalign:
      call->bytes = ARGUMENT_3(regs);
      call->result = ARGUMENT_1(regs);
      return 0;
    case kHeapRealloc:
    case kHeapReallocArray:
      call->bytes = ARGUMENT_2(regs);
      if ((site & ~kHeapReturnsAreProbed) == kHeapReallocArray) call->bytes *= ARGUMENT_3(regs);
      // Now, since another thread may be given the old address before this returns.
      return EmitHeapAddress(regs, kEventHeapResize, ARGUMENT_1(regs));
    default:
      return 0;
  }
}

// The bytes that the block's stack stands for, or 0 if it is not sampled. A small block's chance
// goes with its size.
static __always_inline __u64 SampledBytes(__u64 bytes) {
  if (bytes >= kHeapSampleBytes) return bytes;
  return bpf_get_prandom_u32() % kHeapSampleBytes < bytes ? kHeapSampleBytes : 0;
}

UPROBE
int OnHeapReturn(struct pt_regs* regs) {
  const __u64 cookie = CookieOf(regs);
  const __u32 site = cookie;
  struct ThreadState* thread = CurrentThread(0);
  if (!thread ||
      thread->heap_call.stack_pointer != STACK_POINTER(regs) - (site == kHeapHasReturned ? 8 : 0))
    return 0;
  struct HeapCall* call = &thread->heap_call;
  call->stack_pointer = 0;
  struct SiteEvent event = {.memory = {.address = RETURN_VALUE(regs), .bytes = call->bytes}};
  __u64 first_argument = ARGUMENT_1(regs);
  asm volatile("" : "+r"(first_argument));  // The verifier takes no choice of two fields.
  if (site == kHeapEndsInFill) event.memory.address = first_argument;
  if (call->result != 0)
    event.memory.address = (__u32)RETURN_VALUE(regs) == 0 ? ReadWord(call->result) : 0;
  if (event.memory.address != 0) event.detail = SampledBytes(call->bytes);
  if (event.detail != 0)
    event.native_stack = NoteStacks(thread, cookie >> 32, regs, call->return_address);
  event.memory.header =
      MakeHeader(call->result != 0 ? kEventHeapAlignedAlloc : kEventHeapAlloc, cookie >> 32);
  Emit(&event, event.detail != 0 ? sizeof(event) : sizeof(event.memory));
  return 0;
}

UPROBE
int OnHeapFree(struct pt_regs* regs) {
  return EmitHeapAddress(regs, kEventHeapFree, ARGUMENT_1(regs));
}
