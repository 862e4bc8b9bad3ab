// Where a running CPython keeps its GIL, and the flag that says that it collects garbage.
#pragma once

#include <cstdint>

#include "target/memory.h"
#include "target/python_layout.h"

namespace torchtrace {

// Addresses. Each is 0 if it was not found, as before the interpreter has started.
struct PythonRuntime {
  uint64_t gil = 0;
  uint64_t collecting = 0;

  bool operator==(const PythonRuntime&) const = default;
};

// `runtime` is the address of _PyRuntime. It needs no other symbol, so it works on a stripped
// Python.
PythonRuntime FindPythonRuntime(const ProcessMemory& memory, const PythonLayout& python,
                                uint64_t runtime);

}  // namespace torchtrace
