// Decodes CPython's str objects and line tables, and tells kinds of code apart.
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

// Of the instruction at a frame's `position` in the code object at `code`.
inline uint64_t InstructionIndex(const PythonLayout& layout, uint64_t code, uint64_t position) {
  return layout.minor == 10 ? position : (position - code - layout.code_instructions) / 2;
}

// The source line of the instruction with that index. Nothing if it has none.
std::optional<uint32_t> LineOfInstruction(int minor, std::string_view line_table,
                                          uint32_t first_line, uint64_t index);

// Inductor names each file by a hash, wherever its cache is.
bool IsInductorFile(std::string_view path);

// Whether the file is PyTorch's, an installed package's, the standard library's or generated.
bool IsLibraryFile(std::string_view path, std::string_view torch_folder);

// From 3.13 a frame of the interpreter's own sits under each __init__. It has that for a file.
inline bool IsInterpreterShim(std::string_view path) { return path == "__init__"; }

// Such a frame's first local is the threading.Thread.
inline bool StartsThread(std::string_view path, std::string_view function) {
  return function == "_bootstrap" && path.ends_with("/threading.py");
}

}  // namespace torchtrace
