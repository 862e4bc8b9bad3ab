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

// Within an AutogradMeta. The gradient lies in the word before `grad_fn`.
struct AutogradOffsets {
  uint16_t grad_fn = 0;
  uint16_t requires_grad = 0;
};

// From the code of AutogradMeta::requires_grad, which reads those two fields before any other.
std::optional<AutogradOffsets> FindAutogradOffsets(Disassembler& disassembler,
                                                   std::string_view requires_grad);

// The first function whose address the function takes.
std::optional<uint64_t> FindFunctionUsedBy(Disassembler& disassembler, const ElfFile& file,
                                           const Symbol& function);

// The first string with that prefix whose address the function takes.
std::optional<std::string> FindStringUsedBy(Disassembler& disassembler, const ElfFile& file,
                                            const Symbol& function, std::string_view prefix);

}  // namespace torchtrace
