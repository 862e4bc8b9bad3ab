// Facts that differ between builds of libtorch, read off the code that uses them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "binary/elf_file.h"
#include "binary/processor.h"

namespace torchtrace {

// Of TensorImpl::sizes_and_strides_, from TensorImpl::dim_custom and ::numel_custom. Nothing unless
// the fields after it lie where the probes will look for them.
std::optional<uint16_t> FindTensorSizesOffset(Disassembler& disassembler, const ElfFile& file,
                                              const Symbol& dim_custom, const Symbol& numel_custom);

// Of the Python object in a PyNode, from PyNode::name, which gives the name of that object's type.
std::optional<uint16_t> FindPythonNodeObjectOffset(Disassembler& disassembler, const ElfFile& file,
                                                   const Symbol& name);

// The first string with that prefix whose address the function takes.
std::optional<std::string> FindStringUsedBy(Disassembler& disassembler, const ElfFile& file,
                                            const Symbol& function, std::string_view prefix);

}  // namespace torchtrace
