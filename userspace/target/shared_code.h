// What unwinding needs of a library. It is large, so all the processes that map the file share it.
#pragma once

#include <map>
#include <memory>
#include "base/ranges.h"
#include "binary/symbol_index.h"
#include "target/mappings.h"

namespace torchtrace {

class SharedCode {
 public:
  // `file` is what `fd` holds. It keeps no descriptor.
  SharedCode(ElfFile file, int fd);
  SharedCode(const SharedCode&) = delete;
  SharedCode& operator=(const SharedCode&) = delete;
  ~SharedCode();

  const SymbolIndex& symbols() const { return symbols_; }
  // In the file's own addresses, as libdw reckons it. Empty if libdw cannot read the file.
  Range extent() const { return extent_; }
  // For libdw, which will end it.
  Elf* NewReference() const;

 private:
  SymbolIndex symbols_;
  Elf* elf_ = nullptr;  // libdw may write to its mapping, so it is not that of the symbols.
  Range extent_;
};

using SharedCodes = std::map<FileId, std::weak_ptr<const SharedCode>>;

}  // namespace torchtrace
