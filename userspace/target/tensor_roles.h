// Works out what each tensor is for, from its autograd state and from the objects that hold it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "capture/tensor.h"
#include "target/model_members.h"
#include "target/object_finder.h"
#include "target/process_layout.h"
#include "target/torch_layout.h"

namespace torchtrace {

class TensorRoles {
 public:
  // All must outlive it.
  TensorRoles(const ProcessMemory& memory, const TargetInfo& target, AutogradOffsets autograd,
              const PythonClasses& classes, const FoundObjects& found,
              const std::vector<ModelMember>& members);

  // For the storage of `bytes` that these of `found.tensors` share.
  TensorFacts Describe(std::span<const uint32_t> tensors, uint64_t bytes) const;

 private:
  struct Role {
    Category category = Category::kUnknown;
    const ModelMember* member = nullptr;  // For a gradient, that of the tensor that has it.
    bool is_saved = false;                // Only its holder tells of it.
  };

  void ReadAutogradState(AutogradOffsets offsets);
  void ReadHolders(std::span<const uint64_t> holders, size_t size, Category category);
  void ReadFunctions();
  void AssignHeld(std::string_view fields, Category category);
  void Assign(uint64_t address, Role role, int depth = 0);
  // The tensors that hold the data of a sparse tensor, or of a wrapper such as a DTensor.
  std::vector<uint64_t> PartsOf(const TensorObject& tensor) const;
  bool IsHeldByPython(const TensorObject& tensor) const;
  uint64_t ViewedBytes(std::span<const uint32_t> tensors, const TensorObject*& view) const;
  std::optional<std::vector<int64_t>> ShapeOf(const TensorObject& tensor) const;

  const ProcessMemory& memory_;
  const TargetInfo& target_;
  const PythonClasses& classes_;
  const FoundObjects& found_;
  bool has_named_parameters_ = false;
  absl::flat_hash_map<uint64_t, uint32_t> by_address_;
  absl::flat_hash_map<uint64_t, uint64_t> addresses_by_python_object_;
  absl::flat_hash_set<uint64_t> storages_with_data_;
  absl::flat_hash_set<uint64_t> sparse_;
  std::vector<Role> roles_;
};

}  // namespace torchtrace
