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

template <typename Visitor>
void PageMap::ForEachPage(Range range, Visitor visit) const {
  constexpr uint64_t kPagesPerRead = 16384;
  const uint64_t limit = AlignUp(range.end, kPageBytes) / kPageBytes;
  std::vector<uint64_t> entries;
  for (uint64_t page = range.start / kPageBytes; page < limit;) {
    entries.resize(std::min(kPagesPerRead, limit - page));
    const ssize_t read = pread(file_.get(), entries.data(), entries.size() * kWordBytes,
                               static_cast<off_t>(page * kWordBytes));
    if (read <= 0) break;
    entries.resize(read / kWordBytes);
    for (const uint64_t entry : entries) visit(page++ * kPageBytes, entry);
  }
}

std::vector<Range> PageMap::Runs(Range range, uint64_t unwanted) const {
  std::vector<Range> runs;
  ForEachPage(range, [&](uint64_t page, uint64_t entry) {
    if ((entry & (kPresent | kSwapped)) == 0 || (entry & unwanted) != 0) return;
    if (runs.empty() || runs.back().end != page) runs.push_back({page, page});
    runs.back().end += kPageBytes;
  });
  return runs;
}

std::vector<PageRun> PageMap::Resident(Range range) const {
  std::vector<PageRun> runs;
  ForEachPage(range, [&](uint64_t page, uint64_t entry) {
    if ((entry & kPresent) == 0) return;
    const bool is_exclusive = (entry & kExclusive) != 0;
    if (runs.empty() || runs.back().range.end != page || runs.back().is_exclusive != is_exclusive)
      runs.push_back({{page, page}, is_exclusive});
    runs.back().range.end += kPageBytes;
  });
  return runs;
}

bool PageMap::IsOrphaned() const {
  uint64_t entry = 0;
  return pread(file_.get(), &entry, sizeof entry, 0) <= 0;
}

}  // namespace torchtrace
