// What is known of a tensor's storage, in a capture and in a snapshot alike.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace torchtrace {

// docs/memory.md has the rules. Captures store these numbers.
enum class Category : uint8_t {
  kUnknown = 0,
  kParameter = 1,
  kGradient = 2,
  kOptimizerState = 3,
  kActivation = 4,
  kInput = 5,
  kTemporary = 6,
  kAutogradDetail = 7,
};
inline constexpr size_t kCategoryCount = 8;

// Where a storage's bytes came from.
enum class Origin : uint8_t {
  kAllocator = 0,
  kShared = 1,    // Shared memory, as for a DataLoader's batches.
  kFile = 2,      // A mapped file.
  kExternal = 3,  // Another library's memory, as with from_numpy.
};

inline constexpr uint8_t kCudaDeviceType = 1;

// As in c10::Device.
struct Device {
  uint8_t type = 0;
  uint8_t index = 0;

  bool is_cpu() const { return type == 0; }
  uint32_t Packed() const { return type | uint32_t{index} << 8; }
  static Device Unpack(uint64_t packed) {
    const auto type = static_cast<uint8_t>(packed);
    return {type, type == 0 ? uint8_t{0} : static_cast<uint8_t>(packed >> 8)};
  }
  auto operator<=>(const Device&) const = default;
};

// A device's caching allocator, by its own count.
struct Pool {
  Device device;
  uint64_t allocated_bytes = 0;
  uint64_t reserved_bytes = 0;

  bool operator==(const Pool&) const = default;
};

// What a storage's tensors tell of it.
struct TensorFacts {
  Category category = Category::kUnknown;
  std::string name;    // As in named_parameters(), with ".grad" or the state's key after it.
  std::string module;  // The path of the module that it belongs to.
  uint8_t dtype = 0;   // A c10::ScalarType.
  std::optional<std::vector<int64_t>> shape;  // Nothing, and no dtype, if it has no tensor.
  uint64_t viewed_bytes = 0;  // If only small views keep it alive, the bytes that they show.

  bool operator==(const TensorFacts&) const = default;
};

}  // namespace torchtrace
