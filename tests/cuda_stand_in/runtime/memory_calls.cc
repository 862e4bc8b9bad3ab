// The runtime's calls that allocate, copy and set memory.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include "core/api_call.h"
#include "core/devices.h"
#include "core/memory.h"

namespace cuda_stand_in {
extern "C" {

cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
  return RUNTIME_CALL(cudaMemGetInfo_v3020, available, total).Run([&] {
    return cuMemGetInfo_v2(available, total);
  });
}

cudaError_t cudaMalloc(void** address, size_t bytes) {
  return RUNTIME_CALL(cudaMalloc_v3020, address, bytes).Run([&] {
    CUdeviceptr pointer = 0;
    const CUresult result = cuMemAlloc_v2(&pointer, bytes);
    *address = AsAddress(pointer);
    return result;
  });
}

cudaError_t cudaFree(void* address) {
  return RUNTIME_CALL(cudaFree_v3020, address).Run([&] {
    return cuMemFree_v2(AsDevicePointer(address));
  });
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned flags) {
  return RUNTIME_CALL(cudaHostAlloc_v3020, address, bytes, flags).Run([&] {
    return cuMemHostAlloc(address, bytes, flags);
  });
}

cudaError_t cudaMallocHost(void** address, size_t bytes) {
  return RUNTIME_CALL(cudaMallocHost_v3020, address, bytes).Run([&] {
    return cuMemHostAlloc(address, bytes, 0);
  });
}

cudaError_t cudaFreeHost(void* address) {
  return RUNTIME_CALL(cudaFreeHost_v3020, address).Run([&] { return cuMemFreeHost(address); });
}

cudaError_t cudaHostRegister(void* address, size_t bytes, unsigned flags) {
  return RUNTIME_CALL(cudaHostRegister_v4000, address, bytes, flags).Run([&] {
    return cuMemHostRegister_v2(address, bytes, flags);
  });
}

cudaError_t cudaHostUnregister(void* address) {
  return RUNTIME_CALL(cudaHostUnregister_v4000, address).Run([&] {
    return cuMemHostUnregister(address);
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  return RUNTIME_CALL(cudaPointerGetAttributes_v4000, attributes, address).Run([&] {
    const MemoryPlace place = PlaceOf(address);
    void* pointer = const_cast<void*>(address);
    if (place.kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE) {
      *attributes = {cudaMemoryTypeDevice, place.device, pointer, nullptr};
    } else if (place.kind == CUPTI_ACTIVITY_MEMORY_KIND_PINNED) {
      *attributes = {cudaMemoryTypeHost, place.device, pointer, pointer};
    } else {
      *attributes = {cudaMemoryTypeUnregistered, cudaInvalidDeviceId, nullptr, pointer};
    }
  });
}

cudaError_t cudaMemcpy(void* destination, const void* source, size_t bytes, cudaMemcpyKind kind) {
  return RUNTIME_CALL(cudaMemcpy_v3020, destination, source, bytes, kind).Run([&] {
    return cuMemcpy(AsDevicePointer(destination), AsDevicePointer(source), bytes);
  });
}

cudaError_t cudaMemcpyAsync(void* destination, const void* source, size_t bytes,
                            cudaMemcpyKind kind, cudaStream_t stream) {
  return RUNTIME_CALL(cudaMemcpyAsync_v3020, destination, source, bytes, kind, stream).Run([&] {
    return cuMemcpyAsync(AsDevicePointer(destination), AsDevicePointer(source), bytes, stream);
  });
}

cudaError_t cudaMemcpyPeerAsync(void* destination, int to, const void* source, int from,
                                size_t bytes, cudaStream_t stream) {
  return RUNTIME_CALL(cudaMemcpyPeerAsync_v4000, destination, to, source, from, bytes, stream)
      .Run([&] {
        if (!IsDevice(to) || !IsDevice(from)) return CUDA_ERROR_INVALID_DEVICE;
        return cuMemcpyPeerAsync(AsDevicePointer(destination), ContextOf(to),
                                 AsDevicePointer(source), ContextOf(from), bytes, stream);
      });
}

cudaError_t cudaMemset(void* destination, int value, size_t bytes) {
  return RUNTIME_CALL(cudaMemset_v3020, destination, value, bytes).Run([&] {
    return cuMemsetD8_v2(AsDevicePointer(destination), static_cast<uint8_t>(value), bytes);
  });
}

cudaError_t cudaMemsetAsync(void* destination, int value, size_t bytes, cudaStream_t stream) {
  return RUNTIME_CALL(cudaMemsetAsync_v3020, destination, value, bytes, stream).Run([&] {
    return cuMemsetD8Async(AsDevicePointer(destination), static_cast<uint8_t>(value), bytes,
                           stream);
  });
}

}  // extern "C"
}  // namespace cuda_stand_in
