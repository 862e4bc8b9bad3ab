#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "target/python_layout.h"

namespace torchtrace {

// What it takes to make sense of one process's events.
struct TargetInfo {
  pid_t pid = 0;
  std::optional<PythonLayout> python;
  std::string torch_folder;  // Of the Python package, with a slash at the end. May be empty.
};

}  // namespace torchtrace
