#include "record/kernel_clock.h"

#include <chrono>
#include <fstream>
#include <string>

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

}  // namespace torchtrace
