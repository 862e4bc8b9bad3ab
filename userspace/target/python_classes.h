// The Python classes whose instances the census looks for, found by way of torch.Tensor.
#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "target/python_objects.h"

namespace torchtrace {

enum class PythonClass : uint8_t {
  kModule,
  kOptimizer,
  kParameter,
  kBackwardFunction,  // The `ctx` of an autograd.Function, which holds its saved tensors.
};

// By type object, subclasses included. Empty if torch is still being imported.
using PythonClasses = absl::flat_hash_map<uint64_t, PythonClass>;

PythonClasses FindPythonClasses(PythonObjects& objects, uint64_t tensor_class);

}  // namespace torchtrace
