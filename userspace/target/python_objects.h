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

  struct Item {
    uint64_t key = 0;
    uint64_t value = 0;
  };

  PythonObjects(ProcessMemory memory, const PythonLayout& layout)
      : memory_(std::move(memory)), layout_(layout) {}

  std::optional<std::string> Str(uint64_t object) const;
  uint64_t TypeOf(uint64_t object) const;
  std::optional<std::string> NameOfType(uint64_t type) const;
  bool IsType(uint64_t object) const;
  uint64_t DictOfType(uint64_t type) const;
  // The direct ones, of a class that was written in Python.
  std::vector<uint64_t> Subclasses(uint64_t type) const;
  uint64_t GlobalsOf(uint64_t function) const;
  // Of an int below 2^30.
  uint32_t SmallInt(uint64_t object) const;

  // Nothing if it is neither a list nor a tuple.
  std::optional<std::vector<uint64_t>> Elements(uint64_t sequence) const;

  // In the order of their insertion. Nothing if it is not a dict.
  std::optional<std::vector<Item>> DictItems(uint64_t dict) const;
  // Those with str keys.
  std::optional<std::vector<Entry>> DictEntries(uint64_t dict);

  // 0 if there is none.
  uint64_t DictValue(uint64_t dict, std::string_view key);

  // From the instance's own dict.
  std::vector<Entry> Attributes(uint64_t object);
  // Whether the collector's list has it. That tells an instance from two words that look like its
  // head, such as the length and the first item of a tuple of classes.
  bool IsTracked(uint64_t object) const;
  // The words of the instance itself, among which are its __slots__.
  std::vector<uint64_t> Slots(uint64_t object) const;
  // 0 if it has none of that name.
  uint64_t Attribute(uint64_t object, std::string_view name);

 private:
  uint64_t TypeFlags(uint64_t object) const;
  // `values` is 0 where the keys hold the values.
  std::vector<Item> Items(uint64_t keys, uint64_t values) const;
  std::vector<Entry> WithStrKeys(const std::vector<Item>& items);
  // False once this look has read too much.
  bool Afford(uint64_t entries) const;
  std::vector<uint64_t> Words(uint64_t address, uint64_t count) const;

  ProcessMemory memory_;
  PythonLayout layout_;
  // Containers can share their contents, so a limit on each would not bound a walk over many.
  mutable uint64_t entries_left_ = uint64_t{1} << 24;
  absl::flat_hash_map<uint64_t, std::optional<std::string>> keys_;
};

}  // namespace torchtrace
