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
  std::vector<Range> Populated(Range range) const;

 private:
  explicit PageMap(UniqueFd file) : file_(std::move(file)) {}

  UniqueFd file_;
};

}  // namespace torchtrace
