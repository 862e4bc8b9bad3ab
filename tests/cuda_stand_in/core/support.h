#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>

namespace cuda_stand_in {

inline constexpr uint64_t kMicrosecond = 1'000;
inline constexpr uint64_t kSecond = 1'000'000'000;

// Never destroyed, since programs call CUDA from static destructors and from threads that outlive
// main.
template <typename T>
T& Immortal() {
  static T* const instance = new T;
  return *instance;
}

inline uint64_t Now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

inline void SleepUntil(uint64_t time) {
  const timespec until{static_cast<time_t>(time / kSecond), static_cast<long>(time % kSecond)};
  while (Now() < time) clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &until, nullptr);
}

inline uint64_t NumberFromEnvironment(const char* variable, uint64_t otherwise) {
  const char* text = std::getenv(variable);
  return text ? std::strtoull(text, nullptr, 0) : otherwise;
}

// For what would crash or hang the real thing.
[[noreturn]] inline void AbortForMisuse(const char* what) {
  std::fprintf(stderr, "CUDA stand-in: %s\n", what);
  std::abort();
}

}  // namespace cuda_stand_in
