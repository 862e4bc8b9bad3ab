// Tells whether an op outside any module works on data or on the model's results, as a loss does.
// A capture has no op's arguments but their shapes, so they are matched to live storages by size.
#pragma once

#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "analysis/describe.h"
#include "base/saturating.h"

namespace torchtrace {

inline uint64_t BytesOf(const Argument& tensor) {
  uint64_t bytes = ElementBytes(tensor.dtype);
  for (const int64_t size : tensor.values) bytes = SaturatingMultiply(bytes, size);
  return bytes;
}

class TensorFlow {
 public:
  void Add(uint64_t bytes, bool is_computed) { ++(is_computed ? computed_ : data_)[bytes]; }

  void Remove(uint64_t bytes, bool is_computed) {
    Counts& counts = is_computed ? computed_ : data_;
    const auto found = counts.find(bytes);
    if (found != counts.end() && --found->second == 0) counts.erase(found);
  }

  // `previous` is the answer for the op before. It stands for an argument that is a view, which
  // that op most likely made.
  bool Computes(const Inputs& inputs, bool previous) const {
    bool has_view = false;
    for (const Argument& argument : inputs.arguments) {
      if (argument.kind != ArgumentKind::kTensor) continue;
      const uint64_t bytes = BytesOf(argument);
      const bool is_data = data_.contains(bytes);
      // Every Python number that an op takes becomes a tensor with no dimensions.
      if (computed_.contains(bytes) && !(argument.values.empty() && is_data)) return true;
      has_view |= !is_data && !argument.values.empty();
    }
    return has_view && previous;
  }

 private:
  using Counts = absl::flat_hash_map<uint64_t, uint64_t>;  // Of live storages, by size.

  Counts computed_;
  Counts data_;
};

}  // namespace torchtrace
