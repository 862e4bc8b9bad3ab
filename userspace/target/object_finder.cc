#include "target/object_finder.h"

#include <algorithm>
#include <utility>

#include "target/glibc_chunk.h"

namespace torchtrace {
namespace {

constexpr size_t kMaxObjectsOfAKind = 4'000'000;

void Keep(std::vector<uint64_t>& addresses, uint64_t address) {
  if (addresses.size() < kMaxObjectsOfAKind) addresses.push_back(address);
}

}  // namespace

ObjectFinder::ObjectFinder(AddressSpace& space, CppClasses& cpp_classes,
                           const PythonClasses& python_classes, uint16_t tensor_sizes)
    : space_(space),
      cpp_classes_(cpp_classes),
      python_classes_(python_classes),
      tensor_sizes_(tensor_sizes),
      class_pages_(kFilterBits) {
  for (const Range range : cpp_classes.vtable_ranges().List()) {
    const uint64_t pages = std::min<uint64_t>(range.size() / kPageBytes, kFilterBits);
    for (uint64_t page = 0; page < pages; ++page)
      class_pages_[(range.start / kPageBytes + page) % kFilterBits] = true;
  }
  for (const auto& [type, kind] : python_classes)
    class_pages_[type / kPageBytes % kFilterBits] = true;
}

bool ObjectFinder::ScanHeap(HeapScan::StopCondition should_stop) {
  HeapScan scan(space_);
  return scan.Run(
      [&](uint64_t address, std::string_view bytes) { return Visit(address, bytes, &scan); },
      [&] {
        return std::max(found_.storages.size(), found_.tensors.size()) > kMaxObjectsOfAKind ||
               should_stop();
      });
}

void ObjectFinder::ScanAgain() {
  // Objects that came since mostly took the places of others of their kind, or places near them.
  constexpr uint64_t kReach = 2 * kPageBytes;
  constexpr uint64_t kLargestRead = 256 << 10;
  RangeSet nearby;
  RangeSet data;
  const auto add_around = [&](uint64_t address) {
    const uint64_t page = address - address % kPageBytes;
    nearby.Add({page - kReach, page + kPageBytes + kReach});
  };
  for (const TensorObject& tensor : std::exchange(found_.tensors, {})) add_around(tensor.address);
  for (const StorageObject& storage : std::exchange(found_.storages, {})) {
    add_around(storage.address);
    const uint64_t first_page = storage.data - storage.data % kPageBytes + kPageBytes;
    const uint64_t end = storage.range().end;
    if (storage.device.is_cpu()) data.Add({first_page, end - end % kPageBytes});
  }
  found_.sparse_tensors.clear();
  for (const uint64_t node : std::exchange(found_.backward_nodes, {})) add_around(node);
  std::vector<Range> ranges;
  for (const Range range : nearby.List()) {
    for (const Range part : data.Outside(range)) {
      for (const Range run : space_.pages().Populated(part)) ranges.push_back(run);
    }
  }
  std::string buffer;
  for (const Range range : ranges) {
    for (uint64_t at = range.start; at < range.end; at += kLargestRead)
      Visit(at, space_.memory().Read(at, std::min(kLargestRead, range.end - at), buffer), nullptr);
  }
}

// `scan` is null the second time.
bool ObjectFinder::Visit(uint64_t address, std::string_view bytes, HeapScan* scan) {
  bool has_objects = false;
  // Every allocator aligns objects of these sizes as glibc does.
  for (size_t at = 0; at + kChunkAlignment <= bytes.size(); at += kChunkAlignment) {
    const uint64_t first = ValueAt(bytes, at);
    const uint64_t second = ValueAt(bytes, at + kWordBytes);
    if (first >= kPageBytes && MayBeClass(first) && cpp_classes_.vtable_ranges().Contains(first)) {
      has_objects = true;
      AddCppObject(cpp_classes_.Of(first), address + at, bytes.substr(at), scan);
    } else if (first != 0 && first <= UINT32_MAX && second >> 32 < 0x8000 && MayBeClass(second)) {
      // A Python object starts with its count of references and its type.
      has_objects |= second != 0;
      const auto type = python_classes_.find(second);
      if (scan != nullptr && type != python_classes_.end())
        AddPythonObject(type->second, address + at);
    }
  }
  return has_objects;
}

void ObjectFinder::AddCppObject(CppClass kind, uint64_t address, std::string_view bytes,
                                HeapScan* scan) {
  std::string buffer;
  const auto at_least = [&](size_t size) {
    return bytes.size() >= size ? bytes : space_.memory().Read(address, size, buffer);
  };
  if (kind == CppClass::kStorage) {
    const auto storage = DecodeStorage(address, at_least(kStorageObjectBytes));
    if (!storage) return;
    found_.storages.push_back(*storage);
    const Mapping* mapping = space_.MappingAt(storage->data);
    if (scan != nullptr && storage->device.is_cpu() && mapping != nullptr &&
        storage->bytes <= mapping->end - storage->data) {
      scan->Exclude(storage->range());
    }
  } else if (kind == CppClass::kTensor || kind == CppClass::kSparseTensor) {
    const auto tensor =
        DecodeTensor(address, at_least(tensor_sizes_ + kTensorTailBytes), tensor_sizes_);
    if (!tensor) return;
    found_.tensors.push_back(*tensor);
    if (kind == CppClass::kSparseTensor) found_.sparse_tensors.push_back(address);
  } else if (kind == CppClass::kBackwardNode) {
    if (IsLiveNode(space_.memory(), address, at_least(kNodeHeadBytes)))
      Keep(found_.backward_nodes, address);
  } else if (scan != nullptr && kind == CppClass::kOptimizerState) {
    Keep(found_.optimizer_states, address);
  }
}

void ObjectFinder::AddPythonObject(PythonClass kind, uint64_t address) {
  if (kind == PythonClass::kModule) Keep(found_.modules, address);
  if (kind == PythonClass::kOptimizer) Keep(found_.optimizers, address);
  if (kind == PythonClass::kBackwardFunction) Keep(found_.backward_functions, address);
}

}  // namespace torchtrace
