#include "target/python_code.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace torchtrace {
namespace {

std::optional<uint32_t> AsLine(int64_t line) {
  if (line < 0 || line > UINT32_MAX) return std::nullopt;
  return static_cast<uint32_t>(line);
}

// Pairs of a length in bytes of code and a change of line.
std::optional<uint32_t> LineIn310(std::string_view table, int64_t line, uint64_t index) {
  constexpr int8_t kNoLine = -128;
  uint64_t end = 0;
  for (; table.size() >= 2; table.remove_prefix(2)) {
    const auto change = ValueAt<int8_t>(table, 1);
    if (change != kNoLine) line += change;
    end += ValueAt<uint8_t>(table, 0);
    if (index < end / 2) return change != kNoLine ? AsLine(line) : std::nullopt;
  }
  return std::nullopt;
}

// Six bits to a byte, lowest first, with the sign in the lowest bit.
int64_t SignedVarint(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < std::min<size_t>(bytes.size(), 6); ++i) {
    value |= static_cast<uint64_t>(bytes[i] & 0x3f) << (6 * i);
    if ((bytes[i] & 0x40) == 0) break;
  }
  const auto magnitude = static_cast<int64_t>(value >> 1);
  return (value & 1) != 0 ? -magnitude : magnitude;
}

// Only the first byte of an entry has its top bit set. It holds the entry's form and its length.
std::optional<uint32_t> LineSince311(std::string_view table, int64_t line, uint64_t index) {
  constexpr int kFirstOneLineForm = 10;
  constexpr int kFirstVarintForm = 13;
  constexpr int kNoLocation = 15;
  uint64_t end = 0;
  for (size_t at = 0; at < table.size(); ++at) {
    const auto head = ValueAt<uint8_t>(table, at);
    if ((head & 0x80) == 0) continue;
    const int form = head >> 3 & 0xf;
    if (form >= kFirstOneLineForm && form < kFirstVarintForm) line += form - kFirstOneLineForm;
    if (form >= kFirstVarintForm && form < kNoLocation) line += SignedVarint(table.substr(at + 1));
    end += (head & 7) + 1;
    if (index < end) return form != kNoLocation ? AsLine(line) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> DecodeStr(const PythonLayout& layout, std::string_view object) {
  const auto state = ValueAt<uint8_t>(object, 32);
  const size_t width = state >> 2 & 7;
  const bool is_compact = (state >> 5 & 1) != 0;
  const size_t start = (state >> 6 & 1) != 0 ? layout.ascii_data : layout.compact_data;
  if (!is_compact || (width != 1 && width != 2 && width != 4) || object.size() < start)
    return std::nullopt;
  const size_t length = std::min<size_t>(ValueAt(object, 16), (object.size() - start) / width);
  std::string text;
  for (size_t at = start; at < start + length * width; at += width) {
    uint32_t code = 0;
    std::memcpy(&code, object.data() + at, width);
    // Python holds a path's undecodable bytes as these surrogates.
    if (code >= 0xDC80 && code <= 0xDCFF) {
      text += static_cast<char>(code);
    } else {
      AppendUtf8(code, text);
    }
  }
  return text;
}

std::optional<uint32_t> LineOfInstruction(int minor, std::string_view line_table,
                                          uint32_t first_line, uint64_t index) {
  return minor == 10 ? LineIn310(line_table, first_line, index)
                     : LineSince311(line_table, first_line, index);
}

bool IsInductorFile(std::string_view path) {
  const std::string_view name = WithoutFolders(path);
  return name.size() == 55 && name.starts_with('c') &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz234567") == 52;
}

bool IsLibraryFile(std::string_view path, std::string_view torch_folder) {
  constexpr std::array<std::string_view, 4> kFolders = {"/site-packages/", "/dist-packages/",
                                                        "/lib/python3.", "/lib64/python3."};
  return std::any_of(kFolders.begin(), kFolders.end(),
                     [&](auto folder) { return path.find(folder) != std::string_view::npos; }) ||
         (!torch_folder.empty() && path.starts_with(torch_folder)) ||
         path.starts_with("<frozen ") || path.starts_with("<eval_with_key>") ||
         IsInductorFile(path);
}

}  // namespace torchtrace
