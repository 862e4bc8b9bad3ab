#include "cupti_shim/cupti_library.h"

#include <dlfcn.h>
#include <link.h>

#include <climits>
#include <cstdio>
#include <cstring>
#include <initializer_list>

namespace torchtrace::shim {
namespace {

struct Release {
  int major;
  const char* cupti;
  const char* runtime;
};
constexpr Release kReleases[] = {{13, "libcupti.so.13", "libcudart.so.13"},
                                 {12, "libcupti.so.12", "libcudart.so.12"}};

// CUDA 12.1 gives this number, as 11.8 does, so only their names tell those two apart.
constexpr uint32_t kOldestApiVersion = 18;

// Handles are never closed, which keeps each library for as long as the shim may call it.
void* FindLoaded(const char* name) { return dlopen(name, RTLD_LAZY | RTLD_NOLOAD); }

template <typename Function>
bool Bind(void* library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, name));
  return function != nullptr;
}

// The newest major release of CUDA that the driver serves. The toolkit's stub serves none.
int DriverMajor() {
  void* driver = FindLoaded("libcuda.so.1");
  if (driver == nullptr) return 0;
  decltype(&cuDriverGetVersion) get_version = nullptr;
  if (!Bind(driver, "cuDriverGetVersion", get_version)) return INT_MAX;
  int version = 0;
  return get_version(&version) == CUDA_SUCCESS ? version / 1000 : 0;
}

void* FindLoadedCupti11() {
  for (int minor = 8; minor >= 0; --minor) {
    char name[32];
    snprintf(name, sizeof(name), "libcupti.so.11.%d", minor);
    if (void* library = FindLoaded(name)) return library;
  }
  return nullptr;
}

void* LoadBesideRuntime(const Release& release) {
  void* runtime = FindLoaded(release.runtime);
  link_map* map = nullptr;
  if (runtime == nullptr || dlinfo(runtime, RTLD_DI_LINKMAP, &map) != 0) return nullptr;
  const char* slash = strrchr(map->l_name, '/');
  if (slash == nullptr) return nullptr;
  // Most layouts, PyPI's for CUDA 12, and a toolkit's from lib64 and from targets/*/lib.
  for (const char* folder :
       {".", "../../cuda_cupti/lib", "../extras/CUPTI/lib64", "../../../extras/CUPTI/lib64"}) {
    char path[PATH_MAX];
    const int length =
        snprintf(path, sizeof(path), "%.*s/%s/%s", static_cast<int>(slash - map->l_name),
                 map->l_name, folder, release.cupti);
    if (length >= PATH_MAX) continue;
    if (void* library = dlopen(path, RTLD_LAZY)) return library;
  }
  return nullptr;
}

void* LoadForDriver(int driver_major) {
  for (const Release& release : kReleases) {
    if (release.major > driver_major) continue;
    if (void* library = LoadBesideRuntime(release)) return library;
  }
  for (const Release& release : kReleases) {
    if (release.major > driver_major) continue;
    if (void* library = dlopen(release.cupti, RTLD_LAZY)) return library;
  }
  return nullptr;
}

}  // namespace

bool DriverIsLoaded() { return FindLoaded("libcuda.so.1") != nullptr; }

Outcome LoadCupti(Cupti& cupti) {
  const int driver_major = DriverMajor();
  Outcome failure = {wire::State::kNoCupti};
  for (const Release& release : kReleases) {
    void* library = FindLoaded(release.cupti);
    if (library == nullptr) continue;
    if (release.major <= driver_major) return BindCupti(library, cupti);
    failure = {wire::State::kCuptiFailed, CUPTI_ERROR_NOT_COMPATIBLE};
  }
  // Two versions of CUPTI cannot share a process, so none is loaded beside one that is of no use.
  if (failure.state != wire::State::kNoCupti) return failure;
  if (void* library = FindLoadedCupti11()) {
    BindCupti(library, cupti);  // For its version.
    return {wire::State::kCuptiTooOld};
  }
  void* library = LoadForDriver(driver_major);
  return library != nullptr ? BindCupti(library, cupti) : failure;
}

Outcome BindCupti(void* library, Cupti& cupti) {
  decltype(&cuptiGetVersion) get_version = nullptr;
  if (!Bind(library, "cuptiGetVersion", get_version)) return {wire::State::kCuptiTooOld};
  if (const CUptiResult error = get_version(&cupti.version)) {
    return {wire::State::kCuptiFailed, error};
  }
  const bool usable =
      cupti.version >= kOldestApiVersion && Bind(library, "cuptiSubscribe", cupti.subscribe) &&
      Bind(library, "cuptiUnsubscribe", cupti.unsubscribe) &&
      Bind(library, "cuptiGetCallbackName", cupti.get_callback_name) &&
      Bind(library, "cuptiEnableCallback", cupti.enable_callback) &&
      Bind(library, "cuptiActivityRegisterCallbacks", cupti.register_buffer_callbacks) &&
      Bind(library, "cuptiActivityEnable", cupti.enable_activity) &&
      Bind(library, "cuptiActivityDisable", cupti.disable_activity) &&
      Bind(library, "cuptiActivityFlushAll", cupti.flush) &&
      Bind(library, "cuptiActivityGetNextRecord", cupti.next_record) &&
      Bind(library, "cuptiActivityGetNumDroppedRecords", cupti.take_dropped) &&
      Bind(library, "cuptiFinalize", cupti.finalize);
  return usable ? Outcome{} : Outcome{wire::State::kCuptiTooOld};
}

}  // namespace torchtrace::shim
