// The driver's calls for devices and contexts.
#include <cuda.h>

#include "core/api_call.h"
#include "core/devices.h"
#include "core/timeline.h"

namespace cuda_stand_in {
extern "C" {

CUresult cuDriverGetVersion(int* version) {
  *version = CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char** text) {
  *text = "an error of the stand-in driver";
  return CUDA_SUCCESS;
}

// The driver's private interfaces. NVRTC calls this with no check that it exists.
CUresult cuGetExportTable(const void** table, const CUuuid*) {
  *table = nullptr;
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDeviceGetCount(int* count) {
  return DRIVER_CALL(cuDeviceGetCount, count).Run([&] { *count = DeviceCount(); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return DRIVER_CALL(cuDeviceGet, device, ordinal).Run([&] {
    *device = ordinal;
    return IsDevice(ordinal) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return DRIVER_CALL(cuDeviceGetAttribute, value, attribute, device).Run([&] {
    *value = DeviceAttribute(attribute);
  });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return DRIVER_CALL(cuDevicePrimaryCtxGetState, device, flags, active).Run([&] {
    if (!IsDevice(device)) return CUDA_ERROR_INVALID_DEVICE;
    *flags = 0;
    *active = ContextOf(device)->active;
    return CUDA_SUCCESS;
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return DRIVER_CALL(cuDevicePrimaryCtxRetain, context, device).Run([&] {
    if (!IsDevice(device)) return CUDA_ERROR_INVALID_DEVICE;
    *context = ContextOf(device);
    (*context)->active = true;
    return CUDA_SUCCESS;
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return DRIVER_CALL(cuCtxGetCurrent, context).Run([&] { *context = ContextOf(CurrentDevice()); });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return DRIVER_CALL(cuCtxSetCurrent, context).Run([&] {
    if (context) SetCurrentDevice(DeviceOf(context));
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return DRIVER_CALL(cuCtxGetDevice, device).Run([&] { *device = CurrentDevice(); });
}

CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
  return DRIVER_CALL(cuCtxGetLimit, value, limit).Run([&] { *value = 0; });
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  return DRIVER_CALL(cuCtxSetLimit, limit, value).Run([] {});
}

CUresult cuCtxSynchronize() {
  return DRIVER_CALL(cuCtxSynchronize).Run([] { TheTimeline().SynchronizeDevice(); });
}

}  // extern "C"
}  // namespace cuda_stand_in
