#include "record/kernel_clock.h"

#include <algorithm>
#include <chrono>
#include <fstream>
#include <limits>
#include <string>
#include <utility>

namespace torchtrace {
namespace {

Nanos TimeNamespaceOffset() {
  std::ifstream offsets("/proc/self/timens_offsets");
  std::string clock;
  for (Nanos seconds = 0, nanos = 0; offsets >> clock >> seconds >> nanos;) {
    if (clock == "monotonic") return seconds * kSecond + nanos;
  }
  return 0;
}

}  // namespace

Nanos KernelNow() {
  static const Nanos offset = TimeNamespaceOffset();
  const std::chrono::nanoseconds now = std::chrono::steady_clock::now().time_since_epoch();
  return now.count() - offset;
}

Nanos RealtimeOffset() {
  // A reading that was interrupted is wrong by as long, so the quickest of a few counts.
  constexpr int kReadings = 3;
  std::pair<Nanos, Nanos> best(std::numeric_limits<Nanos>::max(), 0);
  for (int i = 0; i < kReadings; ++i) {
    const Nanos before = KernelNow();
    const std::chrono::nanoseconds real = std::chrono::system_clock::now().time_since_epoch();
    const Nanos took = KernelNow() - before;
    best = std::min(best, {took, real.count() - before - took / 2});
  }
  return best.second;
}

}  // namespace torchtrace
