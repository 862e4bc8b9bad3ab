#include "target/tensor_objects.h"

namespace torchtrace {
namespace {

constexpr uint64_t kHasPythonObject = uint64_t{1} << 63;

// The second word holds the strong count and then the weak one, which is one more while any strong
// reference is left.
bool IsAlive(std::string_view object) {
  constexpr uint32_t kMostReferences = 1U << 28;
  const uint64_t counts = ValueAt(object, 8) & ~kHasPythonObject;
  const auto strong = static_cast<uint32_t>(counts);
  const auto weak = static_cast<uint32_t>(counts >> 32);
  return strong > 0 && strong < kMostReferences && weak > 0 && weak < (1U << 12);
}

}  // namespace

// Older versions count a node's references in a shared_ptr, which it has a weak copy of.
bool IsLiveNode(const ProcessMemory& memory, uint64_t address, std::string_view bytes) {
  if (ValueAt(bytes, kWordBytes) != address) return IsAlive(bytes);
  return IsAlive(memory.Read(ValueAt(bytes, 2 * kWordBytes), 2 * kWordBytes));
}

std::optional<StorageObject> DecodeStorage(uint64_t address, std::string_view bytes) {
  if (bytes.size() < kStorageObjectBytes || !IsAlive(bytes)) return std::nullopt;
  Device device{ValueAt<uint8_t>(bytes, 40), ValueAt<uint8_t>(bytes, 41)};
  if (device.is_cpu()) device = {};
  return StorageObject{.address = address,
                       .data = ValueAt(bytes, 16),
                       .deleter = ValueAt(bytes, 24),
                       .handle = ValueAt(bytes, 32),
                       .bytes = ValueAt(bytes, 48),
                       .device = device};
}

std::optional<TensorObject> DecodeTensor(uint64_t address, std::string_view bytes,
                                         uint16_t sizes_offset) {
  if (bytes.size() < sizes_offset + kTensorTailBytes || !IsAlive(bytes)) return std::nullopt;
  const std::string_view tail = bytes.substr(sizes_offset);
  const uint64_t python_slot = ValueAt(bytes, sizes_offset - kWordBytes);
  TensorObject tensor{.address = address,
                      .storage = ValueAt(bytes, 16),
                      .autograd = ValueAt(bytes, 24),
                      .python_object = python_slot & ~uint64_t{1},
                      .element_count = ValueAt(tail, 96),
                      .dimensions = ValueAt(tail, 0),
                      .references = ValueAt<uint32_t>(bytes, 8),
                      .dtype = ValueAt<uint8_t>(tail, 104),
                      .owns_python_object = (python_slot & 1) != 0};
  tensor.holds_python_object = (ValueAt(bytes, 8) & kHasPythonObject) != 0 && tensor.references > 1;
  tensor.sizes = ValueAt<decltype(tensor.sizes)>(tail, kWordBytes);
  if (tensor.dimensions > tensor.sizes.size()) tensor.sizes_address = ValueAt(tail, kWordBytes);
  return tensor;
}

}  // namespace torchtrace
