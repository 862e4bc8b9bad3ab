// Tells libtorch's objects apart by their run-time type information. Unlike a list of symbols, that
// covers subclasses, stripped programs and each library's own copy of a vtable.
#pragma once

#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "target/address_space.h"

namespace torchtrace {

enum class CppClass : uint8_t {
  kOther,
  kStorage,
  kTensor,
  kSparseTensor,
  kBackwardNode,
  kOptimizerState,  // Of the C++ front end.
};

class CppClasses {
 public:
  explicit CppClasses(AddressSpace& space);

  const RangeSet& vtable_ranges() const { return vtable_ranges_; }

  // For an object whose first word is `vtable`, which may be any number.
  CppClass Of(uint64_t vtable);

 private:
  CppClass OfTypeInfo(uint64_t type_info, int depth);
  std::string NameOf(uint64_t type_info);
  uint64_t TypeInfoOf(uint64_t vtable);

  AddressSpace& space_;
  RangeSet vtable_ranges_;
  absl::flat_hash_map<uint64_t, CppClass> by_vtable_;
  absl::flat_hash_map<uint64_t, CppClass> by_type_info_;
  absl::flat_hash_map<uint64_t, std::string> forms_;  // The classes of type_info objects.
};

}  // namespace torchtrace
