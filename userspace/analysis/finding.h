// Something that is wrong with a job, with the line to look at and what to try.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace torchtrace {

struct Finding {
  std::string kind;
  uint32_t pid = 0;
  double bytes_per_second = 0;
  std::string location;  // "path:line", or empty if none is known.
  std::string summary;
  std::vector<std::string> evidence;
  std::string advice;
};

}  // namespace torchtrace
