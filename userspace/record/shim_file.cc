#include "record/shim_file.h"

#include <fmt/format.h>

#include <filesystem>

#include "cupti_shim/wire.h"

namespace torchtrace {

absl::StatusOr<std::string> FindShimFile() {
  std::error_code error;
  const std::filesystem::path folder =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path();
  for (const std::filesystem::path& place : {folder, folder.parent_path() / "lib/torchtrace"}) {
    if (std::filesystem::is_regular_file(place / wire::kShimFile, error))
      return place / wire::kShimFile;
  }
  return Problem(
      absl::StatusCode::kNotFound,
      fmt::format("{} is neither beside torchtrace nor in ../lib/torchtrace", wire::kShimFile),
      "Copy it there, or build torchtrace again where CUPTI's headers are installed.");
}

}  // namespace torchtrace
