#include "core/memory.h"

#include <sys/mman.h>

#include <map>
#include <mutex>

#include "core/devices.h"
#include "core/support.h"

namespace cuda_stand_in {
namespace {

struct MemoryRange {
  size_t bytes;
  MemoryPlace place;
  bool is_the_programs;  // It was pinned, not allocated here.
};

struct AddressSpace {
  std::mutex mutex;
  std::map<CUdeviceptr, MemoryRange> ranges;
  size_t used[kMaxDevices]{};

  CUresult Map(void** address, size_t bytes, int protection, int flags, MemoryPlace place) {
    void* start = bytes ? mmap(nullptr, bytes, protection, flags | MAP_ANONYMOUS, -1, 0) : nullptr;
    if (start == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    if (start) ranges[AsDevicePointer(start)] = {bytes, place};
    *address = start;
    return CUDA_SUCCESS;
  }
};

}  // namespace

CUresult AllocateOnDevice(void** address, size_t bytes) {
  auto& space = Immortal<AddressSpace>();
  const std::lock_guard lock(space.mutex);
  const int device = CurrentDevice();
  ContextOf(device)->active = true;
  if (bytes > DeviceMemoryBytes() - space.used[device]) return CUDA_ERROR_OUT_OF_MEMORY;
  const CUresult result = space.Map(address, bytes, PROT_NONE, MAP_PRIVATE | MAP_NORESERVE,
                                    {CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, device});
  if (result == CUDA_SUCCESS) space.used[device] += bytes;
  return result;
}

CUresult AllocatePinned(void** address, size_t bytes) {
  auto& space = Immortal<AddressSpace>();
  const std::lock_guard lock(space.mutex);
  return space.Map(address, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE,
                   {CUPTI_ACTIVITY_MEMORY_KIND_PINNED, CurrentDevice()});
}

CUresult FreeMemory(void* address, CUpti_ActivityMemoryKind kind) {
  if (!address) return CUDA_SUCCESS;
  auto& space = Immortal<AddressSpace>();
  const std::lock_guard lock(space.mutex);
  const auto found = space.ranges.find(AsDevicePointer(address));
  if (found == space.ranges.end()) return CUDA_ERROR_INVALID_VALUE;
  const MemoryRange range = found->second;
  if (range.place.kind != kind || range.is_the_programs) return CUDA_ERROR_INVALID_VALUE;
  if (kind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE) space.used[range.place.device] -= range.bytes;
  munmap(address, range.bytes);
  space.ranges.erase(found);
  return CUDA_SUCCESS;
}

CUresult Pin(void* address, size_t bytes) {
  auto& space = Immortal<AddressSpace>();
  const std::lock_guard lock(space.mutex);
  const MemoryRange range{bytes, {CUPTI_ACTIVITY_MEMORY_KIND_PINNED, CurrentDevice()}, true};
  const bool is_new = space.ranges.emplace(AsDevicePointer(address), range).second;
  return is_new ? CUDA_SUCCESS : CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
}

CUresult Unpin(void* address) {
  auto& space = Immortal<AddressSpace>();
  const std::lock_guard lock(space.mutex);
  const auto found = space.ranges.find(AsDevicePointer(address));
  if (found == space.ranges.end() || !found->second.is_the_programs)
    return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
  space.ranges.erase(found);
  return CUDA_SUCCESS;
}

size_t FreeDeviceBytes() {
  auto& space = Immortal<AddressSpace>();
  const std::lock_guard lock(space.mutex);
  return DeviceMemoryBytes() - space.used[CurrentDevice()];
}

MemoryPlace PlaceOf(const void* address) {
  auto& space = Immortal<AddressSpace>();
  const std::lock_guard lock(space.mutex);
  const auto after = space.ranges.upper_bound(AsDevicePointer(address));
  if (after != space.ranges.begin()) {
    const auto& [start, range] = *std::prev(after);
    if (AsDevicePointer(address) - start < range.bytes) return range.place;
  }
  return {CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE, CurrentDevice()};
}

}  // namespace cuda_stand_in
