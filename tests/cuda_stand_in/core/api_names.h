#pragma once

#include <cupti_callbacks.h>

#include <string>
#include <vector>

namespace cuda_stand_in {

struct ApiName {
  const char* versioned = nullptr;  // cudaMalloc_v3020 or cuMemAlloc_v2. Null for an unused id.
  std::string function;             // cudaMalloc or cuMemAlloc_v2.
};

// By callback id. Empty for domains other than the driver's and the runtime's.
const std::vector<ApiName>& ApiNames(CUpti_CallbackDomain domain);

}  // namespace cuda_stand_in
