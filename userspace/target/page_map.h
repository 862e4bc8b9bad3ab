// Which of a process's pages are in use, so that reading can leave the others untouched.
#pragma once

#include <sys/types.h>

#include <vector>

#include "base/file.h"
#include "base/ranges.h"
#include "base/status.h"

namespace torchtrace {

struct PageRun {
  Range range;
  bool is_exclusive = false;  // No other process maps these pages.
};

class PageMap {
 public:
  static absl::StatusOr<PageMap> Open(pid_t pid);

  // The runs of pages in `range` that are resident or swapped out.
  std::vector<Range> Populated(Range range) const { return Runs(range, 0); }
  // Those of them that are not a file's or shared memory: in a library, what has been written to.
  std::vector<Range> Written(Range range) const { return Runs(range, kFileOrShared); }

  std::vector<PageRun> Resident(Range range) const;

  // Whether the memory that it was opened on is gone.
  bool IsOrphaned() const;

 private:
  static constexpr uint64_t kPresent = uint64_t{1} << 63;
  static constexpr uint64_t kSwapped = uint64_t{1} << 62;
  static constexpr uint64_t kExclusive = uint64_t{1} << 56;
  static constexpr uint64_t kFileOrShared = uint64_t{1} << 61;

  explicit PageMap(UniqueFd file) : file_(std::move(file)) {}

  template <typename Visitor>
  void ForEachPage(Range range, Visitor visit) const;
  std::vector<Range> Runs(Range range, uint64_t unwanted) const;

  UniqueFd file_;
};

}  // namespace torchtrace
