// Decodes the bytes of libtorch's StorageImpl, TensorImpl and Node.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/ranges.h"
#include "capture/tensor.h"
#include "target/memory.h"

namespace torchtrace {

inline constexpr size_t kStorageObjectBytes = 56;
// From the start of a TensorImpl's sizes to its end.
inline constexpr size_t kTensorTailBytes = 120;

struct StorageObject {
  uint64_t address = 0;
  uint64_t data = 0;
  uint64_t deleter = 0;
  uint64_t handle = 0;  // What the deleter is called with.
  uint64_t bytes = 0;
  Device device;

  Range range() const { return {data, data + bytes}; }
  bool operator==(const StorageObject&) const = default;
};

struct TensorObject {
  uint64_t address = 0;
  uint64_t storage = 0;
  uint64_t autograd = 0;
  uint64_t python_object = 0;
  uint64_t element_count = 0;
  uint64_t dimensions = 0;
  uint64_t sizes_address = 0;      // Set if there are too many to be inline.
  std::array<int64_t, 5> sizes{};  // Otherwise these are.
  uint32_t references = 0;
  uint8_t dtype = 0;
  // Newer versions keep the Python object alive with a reference that Python does not have, and
  // older ones with a flag.
  bool holds_python_object = false;
  bool owns_python_object = false;
};

inline constexpr size_t kNodeHeadBytes = 24;

// A freed node keeps its vtable until its place is used again.
bool IsLiveNode(const ProcessMemory& memory, uint64_t address, std::string_view bytes);

// Nothing if the object is being made or destroyed, or is long gone.
std::optional<StorageObject> DecodeStorage(uint64_t address, std::string_view bytes);
std::optional<TensorObject> DecodeTensor(uint64_t address, std::string_view bytes,
                                         uint16_t sizes_offset);

}  // namespace torchtrace
