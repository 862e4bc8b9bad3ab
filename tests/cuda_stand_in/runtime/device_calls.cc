// The runtime's calls for devices, versions and errors.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <string>
#include <utility>

#include "core/api_call.h"
#include "core/devices.h"

namespace cuda_stand_in {
namespace {

CUresult UnsupportedDriverCall() { return CUDA_ERROR_NOT_SUPPORTED; }

}  // namespace

extern "C" {

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return std::exchange(LastRuntimeError(), cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return LastRuntimeError(); }

// Every name is found, since PyTorch insists on many functions that it will not call.
cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* status) {
  *function = reinterpret_cast<void*>(UnsupportedDriverCall);
  for (const char* suffix : {"", "_v2", "_v3"}) {
    if (void* found = dlsym(RTLD_DEFAULT, (std::string(name) + suffix).c_str())) *function = found;
  }
  if (status) *status = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return RUNTIME_CALL(cudaGetDeviceCount_v3020, count).Run([&] { return cuDeviceGetCount(count); });
}

cudaError_t cudaGetDevice(int* device) {
  return RUNTIME_CALL(cudaGetDevice_v3020, device).Run([&] { return cuCtxGetDevice(device); });
}

cudaError_t cudaSetDevice(int device) {
  return RUNTIME_CALL(cudaSetDevice_v3020, device).Run([&] {
    return IsDevice(device) ? cuCtxSetCurrent(ContextOf(device)) : CUDA_ERROR_INVALID_DEVICE;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return RUNTIME_CALL(cudaGetDeviceProperties_v12000, properties, device).Run([&] {
    *properties = DeviceProperties();
    return IsDevice(device) ? cudaSuccess : cudaErrorInvalidDevice;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return RUNTIME_CALL(cudaDeviceGetAttribute_v5000, value, attribute, device).Run([&] {
    return cuDeviceGetAttribute(value, static_cast<CUdevice_attribute>(attribute), device);
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return RUNTIME_CALL(cudaDeviceGetStreamPriorityRange_v5050, least, greatest).Run([&] {
    if (least) *least = 0;
    if (greatest) *greatest = -5;
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return RUNTIME_CALL(cudaDeviceCanAccessPeer_v4000, can, device, peer).Run([&] {
    *can = device != peer;
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return RUNTIME_CALL(cudaDeviceEnablePeerAccess_v4000, peer, flags).Run([] {});
}

cudaError_t cudaDeviceSynchronize() {
  return RUNTIME_CALL(cudaDeviceSynchronize_v3020).Run([] { return cuCtxSynchronize(); });
}

}  // extern "C"
}  // namespace cuda_stand_in
