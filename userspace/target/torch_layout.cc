#include "target/torch_layout.h"

#include <algorithm>
#include <vector>

namespace torchtrace {
namespace {

// In the order of the function's code.
std::vector<MemoryUse> MemoryUses(Disassembler& disassembler, const ElfFile& file,
                                  const Symbol& function) {
  constexpr uint64_t kMaxFunctionBytes = 64 << 10;
  return disassembler.FindMemoryUses(
      file.BytesAt(function.address).substr(0, std::min(function.size, kMaxFunctionBytes)),
      function.address);
}

std::vector<uint64_t> FieldLoads(Disassembler& disassembler, const ElfFile& file,
                                 const Symbol& function) {
  std::vector<uint64_t> offsets;
  for (const MemoryUse& use : MemoryUses(disassembler, file, function)) {
    if (use.kind == MemoryUse::kLoadsField) offsets.push_back(use.value);
  }
  return offsets;
}

bool Has(const std::vector<uint64_t>& offsets, uint64_t offset) {
  return std::find(offsets.begin(), offsets.end(), offset) != offsets.end();
}

constexpr uint64_t kLargestOffset = 2048;

}  // namespace

std::optional<uint16_t> FindTensorSizesOffset(Disassembler& disassembler, const ElfFile& file,
                                              const Symbol& dim_custom,
                                              const Symbol& numel_custom) {
  constexpr uint64_t kToElementCount = 96;
  constexpr uint64_t kToDispatchKeys = 112;
  const std::vector<uint64_t> in_dim = FieldLoads(disassembler, file, dim_custom);
  const std::vector<uint64_t> in_numel = FieldLoads(disassembler, file, numel_custom);
  for (const uint64_t offset : in_dim) {
    if (offset < kLargestOffset && Has(in_numel, offset + kToElementCount) &&
        Has(in_dim, offset + kToDispatchKeys)) {
      return static_cast<uint16_t>(offset);
    }
  }
  return std::nullopt;
}

std::optional<uint16_t> FindPythonNodeObjectOffset(Disassembler& disassembler, const ElfFile& file,
                                                   const Symbol& name) {
  constexpr uint64_t kObjectType = 8;
  constexpr uint64_t kTypeName = 24;
  const std::vector<uint64_t> loads = FieldLoads(disassembler, file, name);
  for (size_t i = 0; i + 2 < loads.size(); ++i) {
    if (loads[i] < kLargestOffset && loads[i + 1] == kObjectType && loads[i + 2] == kTypeName)
      return static_cast<uint16_t>(loads[i]);
  }
  return std::nullopt;
}

std::optional<AutogradOffsets> FindAutogradOffsets(Disassembler& disassembler,
                                                   std::string_view requires_grad) {
  std::vector<MemoryUse> uses = disassembler.FindMemoryUses(requires_grad, 0);
  uses.resize(std::min<size_t>(uses.size(), 2));
  AutogradOffsets offsets;
  for (const MemoryUse& use : uses) {
    if (use.kind == MemoryUse::kTakesAddress || use.value > kLargestOffset) return std::nullopt;
    (use.kind == MemoryUse::kReadsFlag ? offsets.requires_grad : offsets.grad_fn) =
        static_cast<uint16_t>(use.value);
  }
  // Before it lie the vtable, a name in either of libstdc++'s strings, and the gradient.
  const bool follows_gradient = offsets.grad_fn == 24 || offsets.grad_fn == 48;
  if (!follows_gradient || offsets.requires_grad <= offsets.grad_fn) return std::nullopt;
  return offsets;
}

std::optional<uint64_t> FindFunctionUsedBy(Disassembler& disassembler, const ElfFile& file,
                                           const Symbol& function) {
  for (const MemoryUse& use : MemoryUses(disassembler, file, function)) {
    for (const LoadSegment& segment : file.segments()) {
      if (use.kind == MemoryUse::kTakesAddress && segment.executable &&
          use.value - segment.address < segment.size) {
        return use.value;
      }
    }
  }
  return std::nullopt;
}

std::optional<std::string> FindStringUsedBy(Disassembler& disassembler, const ElfFile& file,
                                            const Symbol& function, std::string_view prefix) {
  constexpr size_t kMaxBytes = 128;
  for (const MemoryUse& use : MemoryUses(disassembler, file, function)) {
    if (use.kind != MemoryUse::kTakesAddress) continue;
    const std::string_view text = file.BytesAt(use.value).substr(0, kMaxBytes);
    const size_t end = text.find_first_of(std::string_view("\0 (", 3));
    if (text.starts_with(prefix) && end != std::string_view::npos && text[end] == '\0')
      return std::string(text.substr(0, end));
  }
  return std::nullopt;
}

}  // namespace torchtrace
