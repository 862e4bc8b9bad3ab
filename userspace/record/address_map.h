// Facts by address, in several maps that share one limit on their entries.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"

namespace torchtrace {

template <typename Value>
class AddressMap {
 public:
  // `room` is the shared count of entries that are left.
  explicit AddressMap(size_t& room) : room_(room) {}
  AddressMap(const AddressMap&) = delete;
  AddressMap& operator=(const AddressMap&) = delete;
  ~AddressMap() { Clear(); }

  bool is_full() const { return room_ == 0; }

  // With no room, it only replaces.
  void Put(uint64_t address, const Value& value) {
    room_ += values_.erase(address);
    if (is_full()) return;
    values_.emplace(address, value);
    --room_;
  }

  Value* Find(uint64_t address) {
    const auto found = values_.find(address);
    return found != values_.end() ? &found->second : nullptr;
  }

  std::optional<Value> Take(uint64_t address) {
    const auto entry = values_.extract(address);
    if (!entry) return std::nullopt;
    ++room_;
    // A hash map never gives memory back by itself.
    if (values_.capacity() > 4096 && values_.size() < values_.capacity() / 8) values_.rehash(0);
    return entry.mapped();
  }

  void Clear() {
    room_ += values_.size();
    values_ = {};
  }

 private:
  size_t& room_;
  absl::flat_hash_map<uint64_t, Value> values_;
};

}  // namespace torchtrace
