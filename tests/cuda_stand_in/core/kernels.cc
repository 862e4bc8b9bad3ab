#include "core/kernels.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>

#include "core/support.h"

namespace cuda_stand_in {
namespace {

struct KernelRegistry {
  std::mutex mutex;
  std::unordered_map<const void*, CUfunc_st> by_stub;
  std::map<std::string, CUfunc_st, std::less<>> by_name;
};

std::atomic<uint64_t> chosen_kernel_duration;

}  // namespace

void RegisterKernel(const void* stub, const char* name) {
  auto& registry = Immortal<KernelRegistry>();
  const std::lock_guard lock(registry.mutex);
  registry.by_stub[stub] = {name};
}

CUfunction KernelOfStub(const void* stub) {
  auto& registry = Immortal<KernelRegistry>();
  const std::lock_guard lock(registry.mutex);
  const auto found = registry.by_stub.find(stub);
  return found == registry.by_stub.end() ? nullptr : &found->second;
}

CUfunction KernelNamed(std::string_view name) {
  auto& registry = Immortal<KernelRegistry>();
  const std::lock_guard lock(registry.mutex);
  const auto [entry, is_new] = registry.by_name.try_emplace(std::string(name));
  if (is_new) entry->second.name = entry->first.c_str();
  return &entry->second;
}

uint64_t KernelDuration(const Work& kernel) {
  if (const uint64_t chosen = chosen_kernel_duration) return chosen;
  const uint64_t blocks = uint64_t{kernel.grid[0]} * kernel.grid[1] * kernel.grid[2];
  const uint64_t by_name = 2 + std::hash<std::string_view>()(kernel.name) % 19;
  return (by_name + std::min<uint64_t>(blocks / 64, 1000)) * kMicrosecond;
}

void SetKernelDuration(uint64_t nanoseconds) { chosen_kernel_duration = nanoseconds; }

}  // namespace cuda_stand_in
