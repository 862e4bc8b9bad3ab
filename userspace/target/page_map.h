// Which of a process's pages are in use, so that reading can leave the others untouched.
#pragma once

#include <sys/types.h>

#include <vector>

#include "base/file.h"
#include "base/ranges.h"
#include "base/status.h"

namespace torchtrace {

class PageMap {
 public:
  static absl::StatusOr<PageMap> Open(pid_t pid);

  // The runs of pages in `range` that are resident or swapped out.
  std::vector<Range> Populated(Range range) const { return Runs(range, 0); }
  // Those of them that are not a file's or shared memory: in a library, what has been written to.
  std::vector<Range> Written(Range range) const { return Runs(range, kFileOrShared); }

 private:
  static constexpr uint64_t kFileOrShared = uint64_t{1} << 61;

  explicit PageMap(UniqueFd file) : file_(std::move(file)) {}

  std::vector<Range> Runs(Range range, uint64_t unwanted) const;

  UniqueFd file_;
};

}  // namespace torchtrace
