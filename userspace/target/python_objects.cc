#include "target/python_objects.h"

#include <algorithm>
#include <bit>

#include "target/python_code.h"

namespace torchtrace {
namespace {

// Offsets and flags that are the same in every supported version.
constexpr uint64_t kObjectType = 8;
constexpr uint64_t kTypeName = 24;
constexpr uint64_t kTypeBasicSize = 32;
constexpr uint64_t kTypeFlags = 168;
constexpr uint64_t kTypeDict = 264;
constexpr uint64_t kTypeDictOffset = 288;
constexpr uint64_t kTypeSubclasses = 360;
constexpr uint64_t kWeakReferent = 16;
constexpr uint64_t kFunctionGlobals = 16;
constexpr uint64_t kSequenceSize = 16;
constexpr uint64_t kListItems = 24;
constexpr uint64_t kIntDigits = 24;
constexpr uint64_t kDictKeys = 32;
constexpr uint64_t kDictValues = 40;
constexpr uint64_t kHasInlineValues = 1 << 2;
constexpr uint64_t kHasManagedDict = 1 << 4;
constexpr uint64_t kIsList = 1 << 25;
constexpr uint64_t kIsTuple = 1 << 26;
constexpr uint64_t kIsStr = 1 << 28;
constexpr uint64_t kIsDict = 1 << 29;
constexpr uint64_t kIsType = uint64_t{1} << 31;

constexpr size_t kMaxStrBytes = 1024;
constexpr uint64_t kMaxEntries = 1 << 20;

// Where the entries of a PyDictKeysObject are.
struct KeysTable {
  uint64_t offset = 0;
  uint64_t count = 0;
  uint64_t entry_size = 24;  // Each ends with a key and a value.
};

// Empty if the header contradicts itself.
KeysTable TableOf(int minor, std::string_view header) {
  if (minor == 10) {
    const uint64_t slots = ValueAt(header, 8);
    const uint64_t index_size = slots <= 0xff ? 1 : (slots <= 0xffff ? 2 : 4);
    if (!std::has_single_bit(slots) || ValueAt(header, 32) > slots) return {};
    return {.offset = 40 + slots * index_size, .count = ValueAt(header, 32)};
  }
  const int slot_bits = ValueAt<uint8_t>(header, 8);
  const int index_bits = ValueAt<uint8_t>(header, 9) - slot_bits;
  if (slot_bits < 3 || slot_bits > 24 || index_bits < 0 || index_bits > 2 ||
      ValueAt(header, 24) >> slot_bits != 0)
    return {};
  const bool only_str_keys = ValueAt<uint8_t>(header, 10) != 0;
  return {.offset = 32 + (uint64_t{1} << (ValueAt<uint8_t>(header, 9) & 31)),
          .count = ValueAt(header, 24),
          .entry_size = only_str_keys ? 16U : 24U};
}

uint64_t ValueOf(const std::vector<PythonObjects::Entry>& entries, std::string_view key) {
  for (const PythonObjects::Entry& entry : entries) {
    if (entry.key == key) return entry.value;
  }
  return 0;
}

}  // namespace

uint64_t PythonObjects::TypeFlags(uint64_t object) const {
  return memory_.Word(TypeOf(object) + kTypeFlags);
}

std::optional<std::string> PythonObjects::Str(uint64_t object) const {
  if ((TypeFlags(object) & kIsStr) == 0) return std::nullopt;
  return DecodeStr(layout_, memory_.Read(object, kMaxStrBytes));
}

uint64_t PythonObjects::TypeOf(uint64_t object) const { return memory_.Word(object + kObjectType); }

std::optional<std::string> PythonObjects::NameOfType(uint64_t type) const {
  return memory_.CString(memory_.Word(type + kTypeName));
}

uint32_t PythonObjects::SmallInt(uint64_t object) const {
  return static_cast<uint32_t>(memory_.Word(object + kIntDigits));
}

bool PythonObjects::IsType(uint64_t object) const { return (TypeFlags(object) & kIsType) != 0; }

uint64_t PythonObjects::DictOfType(uint64_t type) const { return memory_.Word(type + kTypeDict); }

std::vector<uint64_t> PythonObjects::Subclasses(uint64_t type) const {
  std::vector<uint64_t> subclasses;
  for (const Item& item :
       DictItems(memory_.Word(type + kTypeSubclasses)).value_or(std::vector<Item>())) {
    subclasses.push_back(memory_.Word(item.value + kWeakReferent));
  }
  return subclasses;
}

uint64_t PythonObjects::GlobalsOf(uint64_t function) const {
  return memory_.Word(function + kFunctionGlobals);
}

bool PythonObjects::Afford(uint64_t entries) const {
  entries_left_ -= std::min(entries, entries_left_);
  return entries_left_ > 0;
}

std::vector<uint64_t> PythonObjects::Words(uint64_t address, uint64_t count) const {
  count = std::min(count, kMaxEntries);
  if (!Afford(count)) return {};
  const std::string bytes = memory_.Read(address, count * kWordBytes);
  std::vector<uint64_t> words(bytes.size() / kWordBytes);
  for (size_t i = 0; i < words.size(); ++i) words[i] = ValueAt(bytes, i * kWordBytes);
  return words;
}

std::optional<std::vector<uint64_t>> PythonObjects::Elements(uint64_t sequence) const {
  const uint64_t flags = TypeFlags(sequence);
  if ((flags & (kIsList | kIsTuple)) == 0) return std::nullopt;
  return Words(
      (flags & kIsList) != 0 ? memory_.Word(sequence + kListItems) : sequence + layout_.tuple_items,
      memory_.Word(sequence + kSequenceSize));
}

bool PythonObjects::IsTracked(uint64_t object) const {
  constexpr uint64_t kFlags = 3;
  const uint64_t links = object - 2 * kWordBytes;  // To the next, and then to the one before.
  return (memory_.Word((memory_.Word(links) & ~kFlags) + kWordBytes) & ~kFlags) == links;
}

std::vector<uint64_t> PythonObjects::Slots(uint64_t object) const {
  constexpr uint64_t kMaxSlots = 64;
  const uint64_t size = memory_.Word(TypeOf(object) + kTypeBasicSize);
  return Words(object, std::min(size / kWordBytes, kMaxSlots));
}

std::optional<std::vector<PythonObjects::Item>> PythonObjects::DictItems(uint64_t dict) const {
  const std::string header = memory_.Read(dict, kDictValues + 8);
  const bool is_alive = ValueAt(header, 0) != 0;
  if (!is_alive || (TypeFlags(dict) & kIsDict) == 0) return std::nullopt;
  return Items(ValueAt(header, kDictKeys), ValueAt(header, kDictValues));
}

std::optional<std::vector<PythonObjects::Entry>> PythonObjects::DictEntries(uint64_t dict) {
  const std::optional<std::vector<Item>> items = DictItems(dict);
  return items ? std::optional(WithStrKeys(*items)) : std::nullopt;
}

uint64_t PythonObjects::DictValue(uint64_t dict, std::string_view key) {
  return ValueOf(DictEntries(dict).value_or(std::vector<Entry>()), key);
}

std::vector<PythonObjects::Item> PythonObjects::Items(uint64_t keys, uint64_t values) const {
  const KeysTable table = TableOf(layout_.minor, memory_.Read(keys, 40));
  if (table.count > kMaxEntries || !Afford(table.count)) return {};
  const std::string rows = memory_.Read(keys + table.offset, table.count * table.entry_size);
  std::string split_values;
  if (values != 0 && layout_.minor >= 13) {
    const uint64_t capacity = ValueAt<uint8_t>(memory_.Read(values, 1), 0);
    split_values = memory_.Read(values + 8, std::min(capacity, table.count) * 8);
  } else if (values != 0) {
    split_values = memory_.Read(values, table.count * 8);
  }
  std::vector<Item> items;
  for (uint64_t i = 0; i < rows.size() / table.entry_size; ++i) {
    const uint64_t end = (i + 1) * table.entry_size;
    const uint64_t key = ValueAt(rows, end - 16);
    const uint64_t value = values != 0 ? ValueAt(split_values, i * 8) : ValueAt(rows, end - 8);
    if (key != 0 && value != 0) items.push_back({key, value});
  }
  return items;
}

std::vector<PythonObjects::Entry> PythonObjects::WithStrKeys(const std::vector<Item>& items) {
  std::vector<Entry> entries;
  for (const auto& [key, value] : items) {
    const auto [text, is_new] = keys_.try_emplace(key);
    if (is_new) text->second = Str(key);
    if (text->second) entries.push_back({*text->second, value});
  }
  return entries;
}

std::vector<PythonObjects::Entry> PythonObjects::Attributes(uint64_t object) {
  const auto from_dict = [&](uint64_t dict) {
    return DictEntries(dict).value_or(std::vector<Entry>());
  };
  const uint64_t type = TypeOf(object);
  const uint64_t flags = memory_.Word(type + kTypeFlags);
  if (layout_.minor == 10 || (flags & kHasManagedDict) == 0) {
    const auto offset = static_cast<int64_t>(memory_.Word(type + kTypeDictOffset));
    return from_dict(offset > 0 ? memory_.Word(object + offset) : 0);
  }
  // Until something asks for __dict__, an instance has only values, whose keys its type holds.
  const uint64_t dict = memory_.Word(object - 24);
  uint64_t values = 0;
  if (layout_.minor == 11) {
    values = memory_.Word(object - 32);
  } else if (layout_.minor == 12) {
    values = dict % 2 != 0 ? dict + 1 : 0;
  } else if (dict == 0 && (flags & kHasInlineValues) != 0) {
    values = object + memory_.Word(type + kTypeBasicSize);
  }
  return values != 0 ? WithStrKeys(Items(memory_.Word(type + layout_.type_shared_keys), values))
                     : from_dict(dict);
}

uint64_t PythonObjects::Attribute(uint64_t object, std::string_view name) {
  return ValueOf(Attributes(object), name);
}

}  // namespace torchtrace
