// The kernel's lists of "NAME VALUE" and "NAME: VALUE kB" lines.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string_view>

namespace torchtrace {

// The sum of the lines called `name`, with kB turned into bytes. Nothing if there is none.
inline std::optional<int64_t> FindFigure(std::string_view text, std::string_view name) {
  std::optional<int64_t> sum;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    if (!line.starts_with(name)) continue;
    const size_t start = line.find_first_not_of(": \t", name.size());
    if (start == name.size() || start == std::string_view::npos) continue;
    int64_t value = 0;
    if (std::from_chars(&line[start], line.data() + line.size(), value).ec != std::errc()) continue;
    sum = sum.value_or(0) + (line.ends_with(" kB") ? value * 1024 : value);
  }
  return sum;
}

inline int64_t Figure(std::string_view text, std::string_view name) {
  return FindFigure(text, name).value_or(0);
}

}  // namespace torchtrace
