// Times and sizes, as people read and type them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/status.h"

namespace torchtrace {

using Nanos = int64_t;

inline constexpr Nanos kMicrosecond = 1'000;
inline constexpr Nanos kMillisecond = 1'000'000;
inline constexpr Nanos kSecond = 1'000'000'000;

// "10" (seconds), "500ms", "2m", "1h30m".
absl::StatusOr<Nanos> ParseDuration(std::string_view text);

// "4096", "500K", "200M", "1.5GiB" are powers of 1,024, and "2GB" of 1,000.
absl::StatusOr<uint64_t> ParseBytes(std::string_view text);

std::string FormatDuration(Nanos duration);  // "1.234ms", as torch.profiler writes it.
std::string FormatLongTime(Nanos time);      // "45s", "3h05m"
std::string FormatBytes(uint64_t bytes);     // "16.00 MiB"
std::string FormatCount(uint64_t count);     // "1,234,567"
std::string FormatPercent(double part, double whole);
inline std::string FormatShare(Nanos part, Nanos whole) {
  return FormatPercent(static_cast<double>(part), static_cast<double>(whole));
}

// "1 call", "2,000 calls".
std::string FormatCountOf(uint64_t count, std::string_view singular, std::string_view plural = {});

}  // namespace torchtrace
