// Where the CUPTI shim is installed.
#pragma once

#include <string>

#include "base/status.h"

namespace torchtrace {

// The driver loads the library that this names.
inline constexpr const char* kInjectionVariable = "CUDA_INJECTION64_PATH";

// An absolute path: beside the program, or in its installation's library folder.
absl::StatusOr<std::string> FindShimFile();

}  // namespace torchtrace
