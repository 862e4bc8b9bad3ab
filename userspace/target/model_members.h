// The tensors that a process's modules and optimizers hold, by name.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "capture/tensor.h"
#include "target/python_objects.h"

namespace torchtrace {

struct ModelMember {
  uint64_t python_object = 0;  // It may be no tensor at all.
  Category category = Category::kUnknown;
  std::string name;  // Empty for a parameter that only an optimizer knows.
  std::string module;
};

// An object that is held in several places comes first under the name that it should go by.
// Addresses that are not what they are said to be are passed over.
std::vector<ModelMember> ReadModelMembers(PythonObjects& objects, std::span<const uint64_t> modules,
                                          std::span<const uint64_t> optimizers);

}  // namespace torchtrace
