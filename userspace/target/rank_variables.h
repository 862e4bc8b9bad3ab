// A process's place in a distributed job, from the variables that its launcher set. Nothing else of
// its environment is kept.
#pragma once

#include <sys/types.h>

#include <string_view>

#include "capture/records.h"

namespace torchtrace {

// From an environment as /proc/PID/environ gives it, read to its end.
Rank ReadRankVariables(int environment_fd);

// Whether a command line, with a zero after each argument, starts ranks and is none itself.
bool IsRankLauncher(std::string_view command_line);

// Empty for a launcher, and if the process had no such variables at its exec.
Rank ReadRank(pid_t pid);

}  // namespace torchtrace
