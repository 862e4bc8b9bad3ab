// What recording needs of the machine, each with the way to mend it.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace torchtrace {

struct Check {
  std::string subject;
  absl::StatusOr<std::string> result;  // What was found, or what is wrong.
};

// The checks that load nothing. The first failure is the one to mend first.
std::vector<Check> CheckHost();

// That failure, if there is one, with what works in spite of it.
absl::Status RequireFitHost();

}  // namespace torchtrace
