#include "base/text.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <vector>

namespace torchtrace {
namespace {

struct Character {
  std::string_view bytes;
  utf8proc_int32_t code = 0;

  size_t Width() const { return static_cast<size_t>(utf8proc_charwidth(code)); }
};

std::vector<Character> Decode(std::string_view text) {
  constexpr Character kReplacement{.bytes = "\xEF\xBF\xBD", .code = 0xFFFD};
  std::vector<Character> characters;
  while (!text.empty()) {
    utf8proc_int32_t code = 0;
    const utf8proc_ssize_t size =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                         static_cast<utf8proc_ssize_t>(text.size()), &code);
    const size_t consumed = size > 0 ? static_cast<size_t>(size) : 1;
    characters.push_back(size > 0 ? Character{text.substr(0, consumed), code} : kReplacement);
    text.remove_prefix(consumed);
  }
  return characters;
}

bool ChangesDirection(utf8proc_int32_t code) {
  return (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
}

// How many bytes the characters from `first` on take before they exceed `width` columns.
template <typename Iterator>
size_t BytesThatFit(Iterator first, Iterator last, size_t width) {
  size_t bytes = 0;
  for (; first != last && first->Width() <= width; ++first) {
    width -= first->Width();
    bytes += first->bytes.size();
  }
  return bytes;
}

}  // namespace

void AppendUtf8(uint32_t code, std::string& text) {
  const auto character = static_cast<utf8proc_int32_t>(code);
  utf8proc_uint8_t bytes[4];
  const bool valid = character >= 0 && utf8proc_codepoint_valid(character);
  text.append(bytes, bytes + utf8proc_encode_char(valid ? character : 0xFFFD, bytes));
}

std::string ToValidUtf8(std::string_view bytes) {
  std::string text;
  for (const Character& character : Decode(bytes)) text += character.bytes;
  return text;
}

std::string ToPrintable(std::string_view bytes) {
  std::string text;
  for (const Character& character : Decode(bytes)) {
    if (utf8proc_category(character.code) == UTF8PROC_CATEGORY_CC) {
      text += fmt::format("\\x{:02x}", character.code);
    } else if (ChangesDirection(character.code)) {
      text += fmt::format("\\u{:04x}", character.code);
    } else {
      text += character.bytes;
    }
  }
  return text;
}

size_t DisplayWidth(std::string_view printable) {
  size_t width = 0;
  for (const Character& character : Decode(printable)) width += character.Width();
  return width;
}

std::string Shorten(std::string_view printable, size_t width) {
  constexpr std::string_view kEllipsis = "...";
  if (DisplayWidth(printable) <= width) return std::string(printable);
  if (width <= kEllipsis.size()) return std::string(kEllipsis.substr(0, width));
  const std::vector<Character> characters = Decode(printable);
  const size_t room = width - kEllipsis.size();
  const size_t head = BytesThatFit(characters.begin(), characters.end(), room / 2);
  const size_t tail = BytesThatFit(characters.rbegin(), characters.rend(), room - room / 2);
  return fmt::format("{}{}{}", printable.substr(0, head), kEllipsis,
                     printable.substr(printable.size() - tail));
}

std::string Wrap(std::string_view printable, size_t width, std::string_view indent) {
  const size_t widest_word = std::max(width, indent.size() + 1) - indent.size();
  std::string text;
  size_t column = 0;
  while (!printable.empty()) {
    const size_t end = std::min(printable.find(' '), printable.size());
    const std::string word = Shorten(printable.substr(0, end), widest_word);
    const size_t word_width = DisplayWidth(word);
    printable.remove_prefix(std::min(end + 1, printable.size()));
    if (column > 0 && column + 1 + word_width > width) {
      text += fmt::format("\n{}", indent);
      column = indent.size();
    } else if (column > 0) {
      text += ' ';
      ++column;
    }
    text += word;
    column += word_width;
  }
  return text + '\n';
}

}  // namespace torchtrace
