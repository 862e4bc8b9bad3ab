#include "core/devices.h"

#include <algorithm>

#include "core/support.h"

namespace cuda_stand_in {
namespace {

CUctx_st primary_contexts[kMaxDevices];
thread_local int current_device;

}  // namespace

int DeviceCount() {
  static const int count =
      std::min(static_cast<int>(NumberFromEnvironment("CUDA_STAND_IN_DEVICES", 1)), kMaxDevices);
  return count;
}

bool IsDevice(int device) { return device >= 0 && device < DeviceCount(); }

uint64_t DeviceMemoryBytes() {
  static const uint64_t bytes = NumberFromEnvironment("CUDA_STAND_IN_MEMORY", uint64_t{16} << 30);
  return bytes;
}

const cudaDeviceProp& DeviceProperties() {
  static const cudaDeviceProp properties{
      .name = "Stand-in GPU",
      .totalGlobalMem = DeviceMemoryBytes(),
      .sharedMemPerBlock = 48 << 10,
      .regsPerBlock = 64 << 10,
      .warpSize = 32,
      .maxThreadsPerBlock = 1024,
      .maxThreadsDim = {1024, 1024, 64},
      .maxGridSize = {INT32_MAX, 65535, 65535},
      .totalConstMem = 64 << 10,
      .major = 8,
      .minor = 0,
      .multiProcessorCount = 108,
      .concurrentKernels = 1,
      .unifiedAddressing = 1,
      .l2CacheSize = 40 << 20,
      .maxThreadsPerMultiProcessor = 2048,
      .sharedMemPerMultiprocessor = 164 << 10,
      .regsPerMultiprocessor = 64 << 10,
      .sharedMemPerBlockOptin = 163 << 10,
      .maxBlocksPerMultiProcessor = 32,
  };
  return properties;
}

int DeviceAttribute(CUdevice_attribute attribute) {
  const cudaDeviceProp& properties = DeviceProperties();
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return properties.major;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return properties.multiProcessorCount;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return properties.warpSize;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return properties.maxThreadsPerBlock;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return properties.maxThreadsPerMultiProcessor;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
      return properties.maxGridSize[0];
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
      return properties.regsPerBlock;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return static_cast<int>(properties.sharedMemPerBlock);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return static_cast<int>(properties.sharedMemPerBlockOptin);
    default:
      return 0;
  }
}

int CurrentDevice() { return current_device; }

void SetCurrentDevice(int device) {
  current_device = device;
  ContextOf(device)->active = true;
}

CUcontext ContextOf(int device) { return &primary_contexts[device]; }
int DeviceOf(CUcontext context) { return static_cast<int>(context - primary_contexts); }

}  // namespace cuda_stand_in
