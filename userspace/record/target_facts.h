// Gathers what a process's files tell of its data, for the probes and for the translator.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "bpf/settings.h"
#include "record/plan_cache.h"
#include "record/target_info.h"

namespace torchtrace {

struct TargetDescription {
  TargetLayout layout{};
  TargetInfo info;
  std::vector<std::string> limits;  // What cannot be read, in words for the user.
};

class TargetFacts {
 public:
  void Learn(const LoadedFile& file);
  TargetDescription Describe(pid_t pid);

  bool knows_tensors() const { return known_.tensor_sizes.has_value(); }

 private:
  FileLayout known_;  // With the process's addresses.
  std::string torch_folder_;
  std::optional<PythonLayout> python_;
};

}  // namespace torchtrace
