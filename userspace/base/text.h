// Makes bytes from a target or a capture safe to show.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace torchtrace {

// Appends U+FFFD for a number that is no character.
void AppendUtf8(uint32_t code, std::string& text);

// Replaces each byte that is not part of valid UTF-8 with U+FFFD.
std::string ToValidUtf8(std::string_view bytes);

// Valid UTF-8 in which control and text-direction characters are spelled out, as in "\x1b".
std::string ToPrintable(std::string_view bytes);

// "train.py:12" for "/app/train.py:12".
inline std::string_view WithoutFolders(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

// The terminal columns that printable text takes.
size_t DisplayWidth(std::string_view printable);

// Cuts the middle out of printable text, since names tend to differ at their ends.
std::string Shorten(std::string_view printable, size_t width);

// Breaks printable text at spaces into lines of at most `width` columns, each ended by '\n'.
std::string Wrap(std::string_view printable, size_t width, std::string_view indent = "  ");

}  // namespace torchtrace
