// torchtrace diff BEFORE AFTER
#include "cli/commands.h"

namespace torchtrace {

absl::StatusOr<int> Run(const DiffCommand&) { return absl::UnimplementedError("diff"); }

}  // namespace torchtrace
