// Each device resembles an A100, and has its primary context alone.
#pragma once

#include <cuda.h>
#include <driver_types.h>

#include <atomic>
#include <cstdint>

struct CUctx_st {
  std::atomic<bool> active;
};

namespace cuda_stand_in {

inline constexpr int kMaxDevices = 8;
inline constexpr int kRegistersPerThread = 32;

int DeviceCount();
bool IsDevice(int device);
uint64_t DeviceMemoryBytes();
const cudaDeviceProp& DeviceProperties();
// 0 for those that nothing here has needed.
int DeviceAttribute(CUdevice_attribute attribute);

int CurrentDevice();
void SetCurrentDevice(int device);

CUcontext ContextOf(int device);
int DeviceOf(CUcontext context);
inline uint32_t ContextId(uint32_t device) { return device + 1; }

}  // namespace cuda_stand_in
