// A file's functions by address.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "binary/elf_file.h"

namespace torchtrace {

class SymbolIndex {
 public:
  explicit SymbolIndex(ElfFile file);

  // Demangled, without parameters and template arguments. Empty if no symbol covers the address.
  std::string NameAt(uint64_t address) const;

 private:
  struct Function {
    uint64_t address;
    uint32_t size;
    uint32_t name_size;
    const char* name;  // In the file.
  };

  ElfFile file_;
  std::vector<Function> functions_;
};

// Empty if `symbol` is not a mangled C++ name.
std::string Demangle(std::string_view symbol);

// "at::Tensor at::f<int>(long) const" to "at::f<>".
std::string ShortFunctionName(std::string_view demangled);

}  // namespace torchtrace
