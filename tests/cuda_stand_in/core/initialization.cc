#include "core/initialization.h"

#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

namespace cuda_stand_in {
namespace {

enum class DriverState : uint8_t { kFresh, kReady, kForked };
std::atomic<DriverState> driver_state;
thread_local bool is_initializing;  // The injected library may itself call the driver.

// The real driver too goes on without a word if this fails.
void LoadInjectedLibrary() {
  const char* path = std::getenv("CUDA_INJECTION64_PATH");
  void* library = path && *path ? dlopen(path, RTLD_NOW) : nullptr;
  void* entry = library ? dlsym(library, "InitializeInjection") : nullptr;
  if (entry) reinterpret_cast<int (*)()>(entry)();
}

void InitializeDriver() {
  pthread_atfork(nullptr, nullptr, [] { driver_state = DriverState::kForked; });
  is_initializing = true;
  LoadInjectedLibrary();
  is_initializing = false;
  driver_state = DriverState::kReady;
}

}  // namespace

bool IsInitialized() { return driver_state == DriverState::kReady || is_initializing; }

extern "C" CUresult cuInit(unsigned) {
  if (driver_state == DriverState::kForked) return CUDA_ERROR_NOT_INITIALIZED;
  static std::once_flag once;
  if (!is_initializing) std::call_once(once, InitializeDriver);
  return CUDA_SUCCESS;
}

}  // namespace cuda_stand_in
