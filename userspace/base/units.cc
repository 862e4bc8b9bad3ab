#include "base/units.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/time/time.h"

namespace torchtrace {

absl::StatusOr<Nanos> ParseDuration(std::string_view text) {
  // Keeps a clock reading plus a duration far from overflow.
  constexpr absl::Duration kLongest = absl::Hours(24 * 365 * 10);
  std::string spelled(text);
  if (!spelled.empty() && absl::ascii_isdigit(static_cast<unsigned char>(spelled.back())) &&
      spelled.find_first_not_of("0123456789.") == std::string::npos) {
    spelled += 's';
  }
  absl::Duration duration;
  if (!absl::ParseDuration(spelled, &duration) || duration < absl::Nanoseconds(1) ||
      duration > kLongest) {
    return Problem(absl::StatusCode::kInvalidArgument,
                   fmt::format("'{}' is not a length of time", text),
                   "Give a time above zero, such as 10, 10s, 500ms, 2m or 1h30m.");
  }
  return absl::ToInt64Nanoseconds(duration);
}

absl::StatusOr<uint64_t> ParseBytes(std::string_view text) {
  constexpr std::string_view kPrefixes = "kmgt";
  constexpr double kMostBytes = 1e18;
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string unit = absl::AsciiStrToLower(std::string(text.substr(digits)));
  double bytes = 0;
  const bool has_number = absl::SimpleAtod(std::string(text.substr(0, digits)), &bytes);
  if (const size_t power = kPrefixes.find(unit.c_str()[0]); power != std::string_view::npos) {
    unit.erase(0, 1);
    bytes *= std::pow(unit == "b" ? 1000 : 1024, power + 1);
    if (unit == "ib") unit.clear();
  }
  if (has_number && (unit.empty() || unit == "b") && bytes < kMostBytes)
    return static_cast<uint64_t>(bytes);
  return Problem(absl::StatusCode::kInvalidArgument, fmt::format("'{}' is not a size", text),
                 "Write it as 500K, 200M or 2G.");
}

std::string FormatDuration(Nanos duration) {
  const auto nanos = static_cast<double>(duration);
  if (duration >= kSecond) return fmt::format("{:.3f}s", nanos / kSecond);
  if (duration >= kMillisecond) return fmt::format("{:.3f}ms", nanos / kMillisecond);
  return fmt::format("{:.3f}us", nanos / kMicrosecond);
}

std::string FormatLongTime(Nanos time) {
  constexpr int64_t kHour = 3600;
  constexpr int64_t kDay = 24 * kHour;
  const int64_t seconds = time / kSecond;
  if (seconds < 60) return fmt::format("{}s", seconds);
  if (seconds < kHour) return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
  if (seconds < kDay) return fmt::format("{}h{:02}m", seconds / kHour, seconds % kHour / 60);
  return fmt::format("{}d{:02}h", seconds / kDay, seconds % kDay / kHour);
}

std::string FormatBytes(uint64_t bytes) {
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024; value /= 1024) ++unit;
  return fmt::format("{:.2f} {}", value, kUnits.at(unit));
}

std::string FormatCount(uint64_t count) {
  std::string digits = std::to_string(count);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string FormatPercent(double part, double whole) {
  return fmt::format("{:.2f}%", whole > 0 ? 100 * part / whole : 0);
}

std::string FormatCountOf(uint64_t count, std::string_view singular, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", singular);
  if (plural.empty()) return fmt::format("{} {}s", FormatCount(count), singular);
  return fmt::format("{} {}", FormatCount(count), plural);
}

}  // namespace torchtrace
