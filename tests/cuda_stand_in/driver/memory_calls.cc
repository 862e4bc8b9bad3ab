// The driver's calls that allocate, copy and set memory.
#include <cuda.h>

#include <cstring>

#include "core/api_call.h"
#include "core/devices.h"
#include "core/memory.h"
#include "core/support.h"
#include "core/timeline.h"

namespace cuda_stand_in {
namespace {

constexpr uint64_t kBusBytesPerMicrosecond = 10'000;
constexpr uint64_t kDeviceBytesPerMicrosecond = 1'000'000;

uint64_t TransferDuration(size_t bytes, uint64_t bytes_per_microsecond) {
  return (1 + bytes / bytes_per_microsecond) * kMicrosecond;
}

CUpti_ActivityMemcpyKind DirectionOfCopy(MemoryPlace to, MemoryPlace from) {
  const bool to_device = to.kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  if (from.kind != CUPTI_ACTIVITY_MEMORY_KIND_DEVICE)
    return to_device ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_HTOH;
  if (!to_device) return CUPTI_ACTIVITY_MEMCPY_KIND_DTOH;
  return to.device == from.device ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOD
                                  : CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
}

void SubmitCopy(CUdeviceptr destination, CUdeviceptr source, size_t bytes, CUstream stream) {
  if (bytes == 0) return;
  const MemoryPlace to = PlaceOf(AsAddress(destination));
  const MemoryPlace from = PlaceOf(AsAddress(source));
  const CUpti_ActivityMemcpyKind direction = DirectionOfCopy(to, from);
  const uint64_t speed = direction == CUPTI_ACTIVITY_MEMCPY_KIND_DTOD ? kDeviceBytesPerMicrosecond
                                                                      : kBusBytesPerMicrosecond;
  TheTimeline().Submit(stream, {.duration = TransferDuration(bytes, speed),
                                .bytes = bytes,
                                .peer_device = static_cast<uint32_t>(to.device),
                                .kind = WorkKind::kCopy,
                                .subtype = static_cast<uint8_t>(direction),
                                .source = static_cast<uint8_t>(from.kind),
                                .destination = static_cast<uint8_t>(to.kind)});
  if (direction == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH) std::memset(AsAddress(destination), 0, bytes);
  if (direction == CUPTI_ACTIVITY_MEMCPY_KIND_HTOH)
    std::memmove(AsAddress(destination), AsAddress(source), bytes);
  // Even an asynchronous copy blocks if it goes to pageable memory.
  if (to.kind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE) SleepUntil(TheTimeline().BusyUntil(stream));
}

void SubmitSet(CUdeviceptr destination, size_t bytes, CUstream stream) {
  if (bytes == 0) return;
  const auto memory = static_cast<uint8_t>(PlaceOf(AsAddress(destination)).kind);
  TheTimeline().Submit(stream, {.duration = TransferDuration(bytes, kDeviceBytesPerMicrosecond),
                                .bytes = bytes,
                                .kind = WorkKind::kSet,
                                .destination = memory});
}

CUresult FreeWhenIdle(void* address, CUpti_ActivityMemoryKind kind) {
  if (address) SleepUntil(TheTimeline().DeviceBusyUntil());
  return FreeMemory(address, kind);
}

}  // namespace

extern "C" {

CUresult cuMemGetInfo_v2(size_t* available, size_t* total) {
  return DRIVER_CALL(cuMemGetInfo_v2, available, total).Run([&] {
    *available = FreeDeviceBytes();
    *total = DeviceMemoryBytes();
  });
}

CUresult cuMemAlloc_v2(CUdeviceptr* pointer, size_t bytes) {
  return DRIVER_CALL(cuMemAlloc_v2, pointer, bytes).Run([&] {
    void* address = nullptr;
    const CUresult result = AllocateOnDevice(&address, bytes);
    *pointer = AsDevicePointer(address);
    return result;
  });
}

CUresult cuMemFree_v2(CUdeviceptr pointer) {
  return DRIVER_CALL(cuMemFree_v2, pointer).Run([&] {
    return FreeWhenIdle(AsAddress(pointer), CUPTI_ACTIVITY_MEMORY_KIND_DEVICE);
  });
}

CUresult cuMemHostAlloc(void** address, size_t bytes, unsigned flags) {
  return DRIVER_CALL(cuMemHostAlloc, address, bytes, flags).Run([&] {
    return AllocatePinned(address, bytes);
  });
}

CUresult cuMemFreeHost(void* address) {
  return DRIVER_CALL(cuMemFreeHost, address).Run([&] {
    return FreeWhenIdle(address, CUPTI_ACTIVITY_MEMORY_KIND_PINNED);
  });
}

CUresult cuMemHostRegister_v2(void* address, size_t bytes, unsigned flags) {
  return DRIVER_CALL(cuMemHostRegister_v2, address, bytes, flags).Run([&] {
    return Pin(address, bytes);
  });
}

CUresult cuMemHostUnregister(void* address) {
  return DRIVER_CALL(cuMemHostUnregister, address).Run([&] { return Unpin(address); });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr pointer) {
  return DRIVER_CALL(cuPointerGetAttribute, value, attribute, pointer).Run([&] {
    if (attribute != CU_POINTER_ATTRIBUTE_DEVICE_POINTER) return CUDA_ERROR_NOT_SUPPORTED;
    if (PlaceOf(AsAddress(pointer)).kind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE)
      return CUDA_ERROR_INVALID_VALUE;
    *static_cast<CUdeviceptr*>(value) = pointer;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemcpy(CUdeviceptr destination, CUdeviceptr source, size_t bytes) {
  return DRIVER_CALL(cuMemcpy, destination, source, bytes).Run([&] {
    SubmitCopy(destination, source, bytes, nullptr);
    SleepUntil(TheTimeline().BusyUntil(nullptr));
  });
}

CUresult cuMemcpyAsync(CUdeviceptr destination, CUdeviceptr source, size_t bytes, CUstream stream) {
  return DRIVER_CALL(cuMemcpyAsync, destination, source, bytes, stream).Run([&] {
    SubmitCopy(destination, source, bytes, stream);
  });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr destination, CUcontext to, CUdeviceptr source,
                           CUcontext from, size_t bytes, CUstream stream) {
  return DRIVER_CALL(cuMemcpyPeerAsync, destination, to, source, from, bytes, stream).Run([&] {
    SubmitCopy(destination, source, bytes, stream);
  });
}

CUresult cuMemsetD8_v2(CUdeviceptr destination, unsigned char value, size_t bytes) {
  return DRIVER_CALL(cuMemsetD8_v2, destination, value, bytes).Run([&] {
    SubmitSet(destination, bytes, nullptr);
  });
}

CUresult cuMemsetD8Async(CUdeviceptr destination, unsigned char value, size_t bytes,
                         CUstream stream) {
  return DRIVER_CALL(cuMemsetD8Async, destination, value, bytes, stream).Run([&] {
    SubmitSet(destination, bytes, stream);
  });
}

}  // extern "C"
}  // namespace cuda_stand_in
