// A map that remembers its latest entries, for facts that come late.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace torchtrace {

// It has two generations, of which the older is dropped as a whole.
template <typename T>
class Recent {
 public:
  // An entry stays while at least this many later ones are added and not erased.
  explicit Recent(size_t generation) : generation_(generation) {}

  T& Add(uint64_t id, T value) {
    if (newer_.size() >= generation_) older_ = std::exchange(newer_, {});
    return newer_[id] = std::move(value);
  }
  // Null if there is none. It is valid until the next change.
  const T* Find(uint64_t id) const {
    for (const auto* generation : {&newer_, &older_}) {
      if (const auto found = generation->find(id); found != generation->end())
        return &found->second;
    }
    return nullptr;
  }
  void Erase(uint64_t id) {
    newer_.erase(id);
    older_.erase(id);
  }

 private:
  size_t generation_;
  absl::flat_hash_map<uint64_t, T> newer_;
  absl::flat_hash_map<uint64_t, T> older_;
};

}  // namespace torchtrace
