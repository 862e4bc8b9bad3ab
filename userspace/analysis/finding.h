// Something that is wrong with a job, with the line to look at and what to try.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace torchtrace {

struct Finding {
  std::string kind;
  uint32_t pid = 0;
  double bytes_per_second = 0;
  std::string location;  // "path:line", or empty if none is known.
  std::string summary;
  std::vector<std::string> evidence;
  std::string advice;
  bool has_stopped = false;
  double share = 0;  // For a finding on time, the part of the job's time that it costs.
  std::optional<uint32_t> rank;
};

inline constexpr std::string_view kOutOfMemoryKind = "out_of_memory";

// A kill comes first, and then the fastest growth or the most time.
inline void SortByWeight(std::vector<Finding>& findings) {
  std::stable_sort(findings.begin(), findings.end(), [](const Finding& a, const Finding& b) {
    return std::tuple(a.kind == kOutOfMemoryKind, a.bytes_per_second, a.share) >
           std::tuple(b.kind == kOutOfMemoryKind, b.bytes_per_second, b.share);
  });
}

}  // namespace torchtrace
