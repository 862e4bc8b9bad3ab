#include "target/census.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "target/model_members.h"
#include "target/object_finder.h"
#include "target/tensor_roles.h"

namespace torchtrace {
namespace {

absl::Status UnknownLayout(std::string_view detail) {
  return Problem(absl::StatusCode::kUnimplemented,
                 fmt::format("the layout of this libtorch's tensors is not known ({})", detail),
                 "torchtrace reads PyTorch 2.4 and later, built for x86-64 with libstdc++. A newer "
                 "PyTorch may need a newer torchtrace.");
}

// The tensor that stands for all undefined ones is always there to try the layout on.
absl::Status CheckLayout(AddressSpace& space, CppClasses& classes, const FileLayout& layout) {
  if (!layout.tensor_sizes || !layout.undefined_tensor)
    return UnknownLayout("c10::TensorImpl was not found");
  const uint64_t vtable = space.memory().Word(*layout.undefined_tensor);
  if (vtable == 0) return Problem(absl::StatusCode::kUnavailable, "libtorch is still being loaded");
  if (classes.Of(vtable) != CppClass::kTensor) return UnknownLayout("it has no type information");
  return absl::OkStatus();
}

// The method is not exported, but it is the second in a vtable that is.
absl::StatusOr<AutogradOffsets> ReadAutogradOffsets(AddressSpace& space, const FileLayout& layout) {
  constexpr size_t kCodeBytes = 48;
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Disassembler> disassembler, Disassembler::Create());
  const uint64_t method = space.memory().Word(layout.autograd_vtable.value_or(0) + kWordBytes);
  const auto offsets = FindAutogradOffsets(*disassembler, space.ReadConstant(method, kCodeBytes));
  if (!offsets) return UnknownLayout("autograd's fields were not found");
  return *offsets;
}

bool HasChanged(const ProcessMemory& memory, const StorageObject& storage) {
  return DecodeStorage(storage.address, memory.Read(storage.address, kStorageObjectBytes)) !=
         storage;
}

// Those that are as they were when found were all alive when the search ended.
std::vector<StorageObject> Unchanged(const ProcessMemory& memory,
                                     std::vector<StorageObject> storages) {
  std::erase_if(storages,
                [&](const StorageObject& storage) { return HasChanged(memory, storage); });
  return storages;
}

bool IsSound(const AddressSpace& space, const StorageObject& storage) {
  constexpr uint8_t kDeviceTypes = 32;
  constexpr uint64_t kMostBytes = uint64_t{1} << 46;
  const Mapping* code = space.MappingAt(storage.deleter);
  if (storage.device.type >= kDeviceTypes) return false;
  if (storage.deleter != 0 && (code == nullptr || !code->executable)) return false;
  return storage.data == 0 || (storage.bytes < kMostBytes && storage.data >> 56 == 0);
}

bool IsMapped(const AddressSpace& space, const StorageObject& storage) {
  return !storage.device.is_cpu() || (space.MappingAt(storage.data) != nullptr &&
                                      space.MappingAt(storage.range().end - 1) != nullptr);
}

// A layout that is not the expected one shows as many objects that make no sense. A few are only
// chance likenesses, and are dropped.
absl::Status DropUnsound(const AddressSpace& space, std::vector<StorageObject>& storages) {
  const size_t count = storages.size();
  size_t unsound = 0;
  std::erase_if(storages, [&](const StorageObject& storage) {
    const bool is_empty = storage.data == 0 || storage.bytes == 0;
    // One that has been freed since is no longer mapped.
    const bool is_sound = IsSound(space, storage) && (is_empty || IsMapped(space, storage) ||
                                                      HasChanged(space.memory(), storage));
    unsound += is_sound ? 0 : 1;
    return is_empty || !is_sound;
  });
  if (unsound <= std::max<size_t>(2, count / 20)) return absl::OkStatus();
  return UnknownLayout(fmt::format("{} of {} storages make no sense", unsound, count));
}

Origin OriginOf(const AddressSpace& space, const StorageObject& storage) {
  const Mapping* mapping = storage.device.is_cpu() ? space.MappingAt(storage.data) : nullptr;
  if (mapping != nullptr && mapping->is_shared_memory()) return Origin::kShared;
  if (mapping != nullptr && !mapping->is_anonymous()) return Origin::kFile;
  return storage.handle == storage.data ? Origin::kAllocator : Origin::kExternal;
}

// Storages can share bytes, as when numpy's view of a tensor is made a tensor again. Each byte
// counts once.
std::vector<FoundStorage> MergeStorages(const AddressSpace& space, const FoundObjects& found,
                                        std::vector<StorageObject> storages,
                                        const TensorRoles& roles) {
  std::sort(storages.begin(), storages.end(), [](const auto& a, const auto& b) {
    return std::tuple(a.device, a.data, b.bytes, a.handle != a.data) <
           std::tuple(b.device, b.data, a.bytes, b.handle != b.data);
  });
  std::vector<std::pair<uint64_t, uint32_t>> users;
  users.reserve(found.tensors.size());
  for (uint32_t i = 0; i < found.tensors.size(); ++i)
    users.emplace_back(found.tensors[i].storage, i);
  std::sort(users.begin(), users.end());
  std::vector<uint32_t> tensors;
  const auto add_tensors = [&](const StorageObject& storage) {
    auto user = std::lower_bound(users.begin(), users.end(), std::pair(storage.address, 0U));
    for (; user != users.end() && user->first == storage.address; ++user)
      tensors.push_back(user->second);
  };

  std::vector<FoundStorage> merged;
  merged.reserve(storages.size());
  for (auto next = storages.begin(); next != storages.end();) {
    const StorageObject& first = *next++;
    Range range = first.range();
    const auto overlaps_next = [&] {
      return next != storages.end() && next->device == first.device && next->data < range.end;
    };
    const Origin origin = OriginOf(space, first);
    tensors.clear();
    add_tensors(first);
    // A whole mapped checkpoint is a storage too, but only its parts are tensors.
    if (origin == Origin::kFile && tensors.empty() && overlaps_next()) continue;
    for (; overlaps_next(); ++next) {
      // The allocator's blocks never overlap, so one of two that do is a torn reading.
      const bool are_blocks = origin == Origin::kAllocator && next->handle == next->data;
      if (!are_blocks) range.end = std::max(range.end, next->range().end);
      if (!are_blocks) add_tensors(*next);
    }
    merged.push_back({.address = range.start,
                      .bytes = range.size(),
                      .handle = first.handle,
                      .device = first.device,
                      .origin = origin,
                      .facts = roles.Describe(tensors, range.size())});
  }
  return merged;
}

}  // namespace

absl::StatusOr<TensorCensus> TakeCensus(AddressSpace& space, const TargetInfo& target,
                                        HeapScan::StopCondition should_stop) {
  const ProcessMemory& memory = space.memory();
  CppClasses cpp_classes(space);
  TT_RETURN_IF_ERROR(CheckLayout(space, cpp_classes, target.layout));
  TT_ASSIGN_OR_RETURN(const AutogradOffsets autograd, ReadAutogradOffsets(space, target.layout));
  std::optional<PythonObjects> objects;
  PythonClasses python_classes;
  if (target.python && target.layout.python_tensor_class) {
    python_classes = FindPythonClasses(objects.emplace(memory, *target.python),
                                       memory.Word(*target.layout.python_tensor_class));
  }
  ObjectFinder finder(space, cpp_classes, python_classes, target.layout.tensor_sizes.value_or(0));
  if (!finder.ScanHeap(should_stop)) {
    return Problem(absl::StatusCode::kResourceExhausted,
                   "its heap is too large to search in time, or has over 4,000,000 tensors");
  }
  FoundObjects& found = finder.found();
  std::vector<ModelMember> members;
  if (objects) members = ReadModelMembers(*objects, found.modules, found.optimizers);

  TensorCensus census;
  std::vector<StorageObject> storages = Unchanged(memory, found.storages);
  census.changing = storages.size() != found.storages.size();
  if (census.changing) {
    finder.ScanAgain();
    storages = Unchanged(memory, found.storages);
  }
  const TensorRoles roles(memory, target, autograd, python_classes, found, members);
  space.Refresh();
  if (!space.IsAlive()) return space.Gone();
  TT_RETURN_IF_ERROR(DropUnsound(space, storages));
  census.storages = MergeStorages(space, found, std::move(storages), roles);
  return census;
}

}  // namespace torchtrace
