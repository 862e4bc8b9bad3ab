#pragma once

#include <cuda.h>

#include <string_view>

#include "core/work.h"

struct CUfunc_st {
  const char* name;
  uint64_t duration;  // If it is 0, see KernelDuration.
};

namespace cuda_stand_in {

// nvcc's code names a kernel by the address of its stub on the host. The name is not copied.
void RegisterKernel(const void* stub, const char* name);
CUfunction KernelOfStub(const void* stub);  // Null if there is none.
CUfunction KernelNamed(std::string_view name);
inline const char* NameOf(CUfunction kernel) { return kernel ? kernel->name : nullptr; }

// Whole microseconds, from the name and the grid, unless a test has set the duration.
uint64_t KernelDuration(const Work& kernel);
void SetKernelDuration(uint64_t nanoseconds);

}  // namespace cuda_stand_in
