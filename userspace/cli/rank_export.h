// torchtrace export FILE FILE… --format tensorboard
#pragma once

#include "base/status.h"
#include "cli/commands.h"

namespace torchtrace {

// A trace for each rank, on one clock and with the job's step numbers.
absl::StatusOr<int> ExportRanks(const ExportCommand& command);

}  // namespace torchtrace
