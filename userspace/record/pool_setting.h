// Finds the line that gave PyTorch its number of threads. That call is long over when tracing
// starts, so it is looked for in the job's own source files.
#pragma once

#include <sys/types.h>
#include <set>
#include <string>
#include <vector>

namespace torchtrace {

class PoolSetting {
 public:
  // "path:line". Empty unless exactly one line of the files may have asked for several threads.
  std::string Find(pid_t pid, const std::set<std::string>& paths);

 private:
  std::set<std::string> searched_;
  std::vector<std::string> locations_;
};

// The numbers of the lines that call set_num_threads with anything but 1.
std::vector<uint32_t> LinesThatSetThreads(std::string_view source);

}  // namespace torchtrace
