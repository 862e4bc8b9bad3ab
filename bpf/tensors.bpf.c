// The births and deaths of tensor storages: c10's allocators, and the ways around them.
#include "bpf/cookie.h"
#include "bpf/python_stack.h"

#define TENSOR_STORAGE_OFFSET 16
#define STORAGE_DATA_OFFSET 16

// StorageImpl from its DataPtr on.
struct StorageFields {
  __u64 data, deleter, handle, device, bytes;
};

static __always_inline int EmitMemory(struct pt_regs* regs, __u32 kind, __u64 address,
                                      __u64 bytes) {
  if (address != 0 || bytes != 0) return EmitAddress(regs, kind, address, bytes);
  IsInWindow(ProcessOfProbe(regs));  // An empty tensor costs a trap too.
  return 0;
}

// Returns whether the tensor has data, on the CPU unless `anywhere`.
static __always_inline int ReadStorageOf(__u64 tensor, struct StorageEvent* event, int anywhere) {
  struct StorageFields fields = {};
  const __u64 storage = ReadWord(tensor + TENSOR_STORAGE_OFFSET);
  if (storage != 0)
    bpf_probe_read_user(&fields, sizeof(fields), (void*)(storage + STORAGE_DATA_OFFSET));
  event->memory.address = fields.data;
  event->memory.bytes = fields.bytes;
  event->deleter = fields.deleter;
  event->handle = fields.handle;
  return fields.data != 0 && (anywhere || (__u8)fields.device == 0);
}

union BirthEvent {
  struct PoolEvent pool;
  struct StorageEvent storage;
  struct MemoryEvent memory;
};

// reportMemoryUsageToProfiler(address, change, allocated, reserved, device)
static __always_inline int ReadReport(const unsigned long* arguments, union BirthEvent* event) {
  const long change = arguments[1];
  if ((__u8)arguments[4] != 0) {
    event->pool = (struct PoolEvent){{{.kind = kEventPoolChanged}, arguments[0], change},
                                     arguments[2],
                                     arguments[3],
                                     arguments[4]};
    return 1;
  }
  event->memory = (struct MemoryEvent){{.kind = change < 0 ? kEventUnmapped : kEventMapped},
                                       arguments[0],
                                       change < 0 ? -change : change};
  // While torch.profiler runs, the CPU's allocator comes here too, with its total.
  return arguments[2] == 0;
}

static __always_inline int ReadPinning(__u32 site, const unsigned long* arguments, __u32 error,
                                       struct ThreadState* thread, struct MemoryEvent* event) {
  event->header.kind = kEventPinned;
  event->address = arguments[0];
  if (site == kBirthUnpinning) return 1;  // cudaFreeHost(address), cudaHostUnregister(address)
  if (!thread) return 0;
  struct Pinning* pinning = &thread->pinning;
  if (site != kBirthPinningEnds) {  // cudaHostAlloc(&address, bytes), cudaHostRegister(address, ...
    *pinning = (struct Pinning){arguments[0], arguments[1], site == kBirthPinningNew};
    return 0;
  }
  event->address = pinning->is_new ? ReadWord(pinning->address) : pinning->address;
  event->bytes = pinning->bytes;
  pinning->bytes = 0;
  return error == 0 && event->bytes != 0;
}

// Returns whether there is an event to send.
static __always_inline int ReadBirth(__u32 site, const unsigned long* arguments, __u64 result,
                                     struct ThreadState* thread, union BirthEvent* event) {
  struct MemoryEvent* memory = &event->memory;
  switch (site) {
    case kBirthReported:  // ProfiledCPUMemoryReporter::New(this, address, bytes)
      *memory = (struct MemoryEvent){{.kind = kEventTensorAlloc}, arguments[1], arguments[2]};
      return memory->address != 0;
    case kBirthRequested:  // alloc_cpu(bytes)
      *memory = (struct MemoryEvent){{.kind = kEventAllocRequest}, 0, arguments[0]};
      return memory->bytes != 0;
    case kBirthMapped:
      return ReadReport(arguments, event);
    case kBirthRefused:  // reportOutOfMemoryToProfiler(bytes, allocated, reserved, device)
      event->pool = (struct PoolEvent){{{.kind = kEventPoolExhausted}, 0, arguments[0]},
                                       arguments[1],
                                       arguments[2],
                                       arguments[3]};
      return (__u8)arguments[3] != 0;
    case kBirthExternalBegins:  // TensorMaker::make_tensor(result, this)
      if (thread) thread->made_tensor = arguments[0];
      return 0;
    case kBirthExternalEnds: {
      if (!thread) return 0;
      const __u64 tensor = ReadWord(thread->made_tensor);
      thread->made_tensor = 0;
      memory->header.kind = kEventExternal;
      return ReadStorageOf(tensor, &event->storage, 0);
    }
    case kBirthRequiresGrad:  // TensorImpl::set_requires_grad(this, flag)
      memory->header.kind = kEventRequiresGrad;
      return ReadStorageOf(arguments[0], &event->storage, 1);
    default:
      return ReadPinning(site, arguments, result, thread, memory);
  }
}

// One program serves all that need a Python stack, since each takes long to verify.
UPROBE
int OnStorageBirth(struct pt_regs* regs) {
  const __u64 cookie = CookieOf(regs);
  if (!IsInWindow(cookie >> 32) && (__u32)cookie < kBirthRefused) return 0;
  struct ThreadState* thread = CurrentThread(1);
  struct EntryRegisters entry;
  SaveRegisters(&entry, regs);
  union BirthEvent event = {};
  if (!ReadBirth((__u32)cookie, entry.arguments, RETURN_VALUE(regs), thread, &event)) return 0;
  if (thread && (long)event.memory.bytes >= 0) {
    Refresh(thread, cookie >> 32);
    thread->entry.stack_pointer = entry.stack_pointer;
    UpdateStack(thread);
  }
  event.memory.header = MakeHeader(event.memory.header.kind, cookie >> 32);
  Emit(&event,
       (event.storage.handle | event.pool.device) != 0 ? sizeof(event) : sizeof(event.memory));
  return 0;
}

// ProfiledCPUMemoryReporter::Delete(this, address)
UPROBE
int OnReporterDelete(struct pt_regs* regs) {
  return EmitMemory(regs, kEventTensorFree, ARGUMENT_2(regs), 0);
}

// alloc_cpu and free_cpu(address) serve builds that may have inlined the reporter.
UPROBE
int OnAllocCpuReturn(struct pt_regs* regs) {
  return EmitMemory(regs, kEventAllocResult, RETURN_VALUE(regs), 0);
}

UPROBE
int OnFreeCpu(struct pt_regs* regs) {
  return EmitMemory(regs, kEventTensorFree, ARGUMENT_1(regs), 0);
}

// The deleter of external memory, which gets the storage's handle.
UPROBE
int OnExternalFree(struct pt_regs* regs) {
  return EmitMemory(regs, kEventExternalFree, ARGUMENT_1(regs), 0);
}
