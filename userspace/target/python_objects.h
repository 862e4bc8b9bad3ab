// Reads objects in a running CPython from outside. Any of them may change or be freed meanwhile, so
// whatever does not look right comes back as absent.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "target/memory.h"
#include "target/python_layout.h"

namespace torchtrace {

// It remembers keys by address, so make a new one for each look.
class PythonObjects {
 public:
  struct Entry {
    std::string key;
    uint64_t value = 0;
  };

  PythonObjects(ProcessMemory memory, const PythonLayout& layout)
      : memory_(memory), layout_(layout) {}

  std::optional<std::string> Str(uint64_t object) const;
  uint64_t TypeOf(uint64_t object) const;
  std::optional<std::string> NameOfType(uint64_t type) const;
  // Of an int below 2^30.
  uint32_t SmallInt(uint64_t object) const;

  // Those with str keys, in the order of their insertion. Nothing if it is not a dict.
  std::optional<std::vector<Entry>> DictEntries(uint64_t dict);

  // From the instance's own dict. 0 if it has none of that name.
  uint64_t Attribute(uint64_t object, std::string_view name);

 private:
  uint64_t TypeFlags(uint64_t object) const;
  // `values` is 0 where the keys hold the values.
  std::vector<Entry> Entries(uint64_t keys, uint64_t values);
  std::vector<Entry> InstanceEntries(uint64_t object);

  ProcessMemory memory_;
  PythonLayout layout_;
  absl::flat_hash_map<uint64_t, std::optional<std::string>> keys_;
};

}  // namespace torchtrace
