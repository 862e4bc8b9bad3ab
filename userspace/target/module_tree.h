// The submodules of an nn.Module, under the names that named_modules() gives them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "target/python_objects.h"

namespace torchtrace {

struct Submodule {
  std::string path;    // For the root, its class's name.
  uint32_t order = 0;  // Its place in named_modules().
  uint64_t type = 0;
};

using ModuleTree = absl::flat_hash_map<uint64_t, Submodule>;  // By address.

// Nothing if `root` is not a module.
std::optional<ModuleTree> ReadModuleTree(PythonObjects objects, uint64_t root);

}  // namespace torchtrace
