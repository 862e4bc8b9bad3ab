// The recent growth of many figures that come and go.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/growth.h"

namespace torchtrace {

class RateTracker {
 public:
  static constexpr Nanos kWindow = 10 * kSecond;

  // Bytes per second over the window, or over the last two levels if they lie further apart.
  // Nothing for a figure's first level. A level whose time is not new is ignored.
  std::optional<double> Add(const std::string& key, Nanos time, int64_t bytes);

  // Forgets the figures that were not added since the last call.
  void Sweep();

 private:
  struct Series {
    std::vector<Level> levels;
    bool added = false;
  };

  std::unordered_map<std::string, Series> series_;
};

}  // namespace torchtrace
