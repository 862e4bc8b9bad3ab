#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <utility>
#include <vector>

#include "capture/records.h"

namespace torchtrace {

// Largest first. Beyond `count` they lose their stacks and are added up, so each total stays.
inline std::vector<StackShare> KeepLargest(std::vector<StackShare> shares, size_t count) {
  std::stable_sort(shares.begin(), shares.end(),
                   [](const StackShare& a, const StackShare& b) { return a.bytes > b.bytes; });
  std::map<std::pair<uint8_t, uint8_t>, uint64_t> rests;
  for (; shares.size() > count; shares.pop_back())
    rests[{shares.back().kind, shares.back().flags}] += shares.back().bytes;
  for (const auto& [key, bytes] : rests)
    shares.push_back({StackId::kNone, key.first, key.second, bytes});
  return shares;
}

}  // namespace torchtrace
