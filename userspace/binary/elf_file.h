// An ELF file's symbols, segments and bytes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/status.h"

struct Elf;

namespace torchtrace {

// Addresses are the file's own virtual addresses, before any load bias.
struct Symbol {
  std::string_view name;  // Valid as long as the ElfFile.
  uint64_t address = 0;
  uint64_t size = 0;
  bool is_function = false;
  bool is_defined = false;
};

struct LoadSegment {
  uint64_t address = 0;
  uint64_t offset = 0;
  uint64_t size = 0;
  bool executable = false;
};

enum class SymbolTable { kDynamic, kFull };

class ElfFile {
 public:
  // Code for another processor is kUnimplemented, and a file that
  // is not ELF is kInvalidArgument.
  static absl::StatusOr<ElfFile> Open(int fd);

  void ForEachSymbol(SymbolTable table, absl::FunctionRef<void(const Symbol&)> visit) const;

  // Whether the file reaches `symbol` through the dynamic linker, which rules out inlining.
  bool HasDynamicRelocationFor(std::string_view symbol) const;

  // From `address` to the end of its segment. Empty if the file holds nothing there.
  std::string_view BytesAt(uint64_t address) const;
  std::optional<uint64_t> FileOffsetOf(uint64_t address) const;

  // The function of this file that a call through the table entry at `slot` most likely reaches.
  std::optional<Symbol> FunctionInSlot(uint64_t slot) const;

  // What has been read no longer counts as the tracer's memory.
  void ReleasePages() const;

  const std::vector<LoadSegment>& segments() const { return segments_; }
  size_t size() const { return image_.size(); }

  // Empty if there is no such section.
  std::string_view SectionBytes(std::string_view name) const;

 private:
  struct Closer {
    void operator()(Elf* elf) const;
  };
  struct Unmapper {
    size_t size;
    void operator()(char* start) const;
  };

  ElfFile() = default;
  const LoadSegment* SegmentOf(uint64_t address) const;

  std::unique_ptr<char, Unmapper> mapping_{nullptr, Unmapper{0}};
  std::unique_ptr<Elf, Closer> elf_;
  std::string_view image_;
  std::vector<LoadSegment> segments_;
};

}  // namespace torchtrace
