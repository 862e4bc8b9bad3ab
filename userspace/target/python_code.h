// Decodes the bytes of CPython's str objects and line tables.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "target/python_layout.h"

namespace torchtrace {

// `object` starts at a compact str's first byte. If it is cut short, so is the UTF-8 result.
std::optional<std::string> DecodeStr(const PythonLayout& layout, std::string_view object);

// The source line of the instruction with that index. Nothing if it has none.
std::optional<uint32_t> LineOfInstruction(int minor, std::string_view line_table,
                                          uint32_t first_line, uint64_t index);

}  // namespace torchtrace
