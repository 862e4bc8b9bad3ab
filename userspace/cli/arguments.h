#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "cli/commands.h"
#include "cli/grammar.h"

namespace torchtrace {

// `arguments` are those after the program's name. An error is a usage error.
absl::StatusOr<Command> ParseArguments(std::vector<std::string> arguments);

// What ParseArguments accepts.
Grammar DescribeArguments();

}  // namespace torchtrace
