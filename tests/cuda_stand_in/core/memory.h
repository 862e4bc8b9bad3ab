#pragma once

#include <cupti_activity.h>

#include <cstddef>

namespace cuda_stand_in {

struct MemoryPlace {
  CUpti_ActivityMemoryKind kind;
  int device;
};

// On the current device. It is address space that the host cannot touch.
CUresult AllocateOnDevice(void** address, size_t bytes);
CUresult AllocatePinned(void** address, size_t bytes);
CUresult FreeMemory(void* address, CUpti_ActivityMemoryKind kind);
CUresult Pin(void* address, size_t bytes);
CUresult Unpin(void* address);

size_t FreeDeviceBytes();
MemoryPlace PlaceOf(const void* address);

inline CUdeviceptr AsDevicePointer(const void* address) {
  return reinterpret_cast<CUdeviceptr>(address);
}
inline void* AsAddress(CUdeviceptr pointer) {
  return reinterpret_cast<void*>(pointer);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace cuda_stand_in
