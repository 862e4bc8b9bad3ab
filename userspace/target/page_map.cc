#include "target/page_map.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "target/memory.h"

namespace torchtrace {

absl::StatusOr<PageMap> PageMap::Open(pid_t pid) {
  TT_ASSIGN_OR_RETURN(UniqueFd file, OpenForReading(fmt::format("/proc/{}/pagemap", pid)));
  return PageMap(std::move(file));
}

std::vector<Range> PageMap::Runs(Range range, uint64_t unwanted) const {
  constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 62;
  constexpr uint64_t kPagesPerRead = 16384;
  const uint64_t limit = (range.end + kPageBytes - 1) / kPageBytes;
  std::vector<Range> runs;
  std::vector<uint64_t> entries;
  for (uint64_t page = range.start / kPageBytes; page < limit;) {
    entries.resize(std::min(kPagesPerRead, limit - page));
    const ssize_t read = pread(file_.get(), entries.data(), entries.size() * kWordBytes,
                               static_cast<off_t>(page * kWordBytes));
    if (read <= 0) break;
    entries.resize(read / kWordBytes);
    for (const uint64_t entry : entries) {
      const uint64_t start = page++ * kPageBytes;
      if ((entry & kPresentOrSwapped) == 0 || (entry & unwanted) != 0) continue;
      if (runs.empty() || runs.back().end != start) runs.push_back({start, start});
      runs.back().end += kPageBytes;
    }
  }
  return runs;
}

}  // namespace torchtrace
