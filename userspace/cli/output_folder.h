// The folder that an output goes in. It is held open, so nobody can swap it for another meanwhile.
#pragma once

#include <filesystem>

#include "base/file.h"
#include "base/status.h"

namespace torchtrace {

// Root follows a symbolic link on the way only if it is root's, or if it is that of the user who
// ran sudo and leads to a folder of theirs. An empty path is the current folder.
absl::StatusOr<UniqueFd> OpenOutputFolder(const std::filesystem::path& path);

// Makes the folder and its parents, for the user who ran sudo, unless they are there. The folder is
// an output itself, so it may be nobody's link.
absl::Status MakeOutputFolder(const std::filesystem::path& path);

}  // namespace torchtrace
