// What the records do not say of a process.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace torchtrace {

struct Placement {
  std::vector<uint32_t> ancestors;  // Its parent first.
  std::string container;
};

}  // namespace torchtrace
