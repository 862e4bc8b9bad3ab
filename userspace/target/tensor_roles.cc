#include "target/tensor_roles.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "analysis/describe.h"
#include "base/saturating.h"
#include "target/glibc_chunk.h"

namespace torchtrace {
namespace {

constexpr size_t kMaxHolders = 20'000;

// Where a tensor or a storage has several roles, the highest counts.
int RankOf(Category category, bool is_named) {
  switch (category) {
    case Category::kParameter:
      return is_named ? 7 : 2;  // A leaf that is cut from an activation shares its storage.
    case Category::kGradient:
      return 6;
    case Category::kOptimizerState:
      return 5;
    case Category::kInput:
      return is_named ? 4 : 1;
    case Category::kActivation:
      return 3;
    default:
      return 0;
  }
}

uint64_t BytesOf(const TensorObject& tensor) {
  return SaturatingMultiply(tensor.element_count, ElementBytes(tensor.dtype));
}

}  // namespace

TensorRoles::TensorRoles(const ProcessMemory& memory, const TargetInfo& target,
                         AutogradOffsets autograd, const PythonClasses& classes,
                         const FoundObjects& found, const std::vector<ModelMember>& members)
    : memory_(memory),
      target_(target),
      classes_(classes),
      found_(found),
      sparse_(found.sparse_tensors.begin(), found.sparse_tensors.end()),
      roles_(found.tensors.size()) {
  for (uint32_t i = 0; i < found.tensors.size(); ++i) {
    const TensorObject& tensor = found.tensors[i];
    by_address_[tensor.address] = i;
    if (tensor.python_object != 0)
      addresses_by_python_object_[tensor.python_object] = tensor.address;
  }
  for (const StorageObject& storage : found.storages) {
    if (storage.data != 0) storages_with_data_.insert(storage.address);
  }
  for (const ModelMember& member : members) {
    const auto tensor = addresses_by_python_object_.find(member.python_object);
    if (tensor == addresses_by_python_object_.end()) continue;
    Assign(tensor->second, {member.category, &member});
    has_named_parameters_ |= member.category == Category::kParameter;
  }
  ReadAutogradState(autograd);
  ReadHolders(found.optimizer_states, 64, Category::kOptimizerState);
  ReadHolders(found.backward_nodes, 1024, Category::kActivation);
  ReadFunctions();
}

void TensorRoles::Assign(uint64_t address, Role role, int depth) {
  constexpr int kMaxDepth = 4;
  const auto found = by_address_.find(address);
  if (found == by_address_.end() || depth > kMaxDepth) return;
  Role& held = roles_[found->second];
  if (RankOf(role.category, role.member != nullptr) <=
      RankOf(held.category, held.member != nullptr))
    return;
  held = role;
  for (const uint64_t part : PartsOf(found_.tensors[found->second])) Assign(part, role, depth + 1);
}

std::vector<uint64_t> TensorRoles::PartsOf(const TensorObject& tensor) const {
  if (sparse_.contains(tensor.address)) {  // Two counts of dimensions, the indices and the values.
    const uint64_t end =
        tensor.address + target_.layout.tensor_sizes.value_or(0) + kTensorTailBytes;
    return {memory_.Word(end + 2 * kWordBytes), memory_.Word(end + 3 * kWordBytes)};
  }
  std::vector<uint64_t> parts;
  if (!target_.python || tensor.python_object == 0 || storages_with_data_.contains(tensor.storage))
    return parts;
  PythonObjects objects(memory_, *target_.python);
  std::vector<uint64_t> values = objects.Slots(tensor.python_object);
  for (const auto& entry : objects.Attributes(tensor.python_object)) values.push_back(entry.value);
  for (const uint64_t value : values) {
    const auto part = addresses_by_python_object_.find(value);
    if (part != addresses_by_python_object_.end()) parts.push_back(part->second);
  }
  return parts;
}

void TensorRoles::ReadAutogradState(AutogradOffsets offsets) {
  std::string buffer;
  for (size_t i = 0; i < found_.tensors.size(); ++i) {
    const TensorObject& tensor = found_.tensors[i];
    if (tensor.autograd == 0) continue;
    const std::string_view state = memory_.Read(tensor.autograd, offsets.requires_grad + 1, buffer);
    if (ValueAt(state, offsets.grad_fn) != 0) {
      Assign(tensor.address, {Category::kActivation});
    } else if (ValueAt<uint8_t>(state, offsets.requires_grad) == 1 && roles_[i].member == nullptr) {
      // Beside a model, a plain leaf is an input that a gradient is wanted for.
      const auto type = classes_.find(memory_.Word(tensor.python_object + kWordBytes));
      const bool is_parameter = !has_named_parameters_ || tensor.python_object == 0 ||
                                (type != classes_.end() && type->second == PythonClass::kParameter);
      Assign(tensor.address, {is_parameter ? Category::kParameter : Category::kInput});
    }
    Assign(ValueAt(state, offsets.grad_fn - kWordBytes), {Category::kGradient, roles_[i].member});
  }
}

// A holder's fields differ with its class, so every word that points at a tensor counts, and so do
// those in any vector that it has.
void TensorRoles::AssignHeld(std::string_view fields, Category category) {
  constexpr uint64_t kMaxVectorBytes = 1 << 20;
  const auto assign_each = [&](std::string_view words) {
    for (size_t at = 0; at + kWordBytes <= words.size(); at += kWordBytes) {
      const auto tensor = by_address_.find(ValueAt(words, at));
      if (tensor != by_address_.end() && roles_[tensor->second].category == Category::kUnknown)
        Assign(tensor->first, {category, nullptr, category == Category::kActivation});
    }
  };
  assign_each(fields);
  for (size_t at = 0; at + 3 * kWordBytes <= fields.size(); at += kWordBytes) {
    const auto [begin, end, capacity] = ValueAt<std::array<uint64_t, 3>>(fields, at);
    const bool is_vector = begin < end && end <= capacity && capacity - begin <= kMaxVectorBytes;
    if (is_vector && begin % kChunkAlignment == 0) assign_each(memory_.Read(begin, end - begin));
  }
}

void TensorRoles::ReadHolders(std::span<const uint64_t> holders, size_t size, Category category) {
  for (const uint64_t holder : holders.first(std::min(holders.size(), kMaxHolders))) {
    // Where malloc's header gives the object's size, its neighbours are left out.
    const ChunkHeader header =
        ChunkHeaderAt(memory_.Read(holder - kChunkHeaderBytes, kChunkHeaderBytes), 0);
    const bool is_chunk = header.size() >= kSmallestChunk && header.size() < size;
    AssignHeld(memory_.Read(holder, is_chunk ? header.size() - kWordBytes : size), category);
  }
}

void TensorRoles::ReadFunctions() {
  if (!target_.python) return;
  const PythonObjects objects(memory_, *target_.python);
  size_t count = 0;
  for (const uint64_t function : found_.backward_functions) {
    if (!objects.IsTracked(function)) continue;
    if (++count > kMaxHolders) return;
    const std::vector<uint64_t> words = objects.Slots(function);
    AssignHeld({reinterpret_cast<const char*>(words.data()), words.size() * kWordBytes},
               Category::kActivation);
  }
}

bool TensorRoles::IsHeldByPython(const TensorObject& tensor) const {
  return tensor.python_object != 0 && !tensor.owns_python_object &&
         static_cast<uint32_t>(memory_.Word(tensor.python_object)) >
             (tensor.holds_python_object ? 1U : 0U);
}

// 0 unless Python's views show a small part of the storage, and nothing else needs it but the base
// that those views refer to.
uint64_t TensorRoles::ViewedBytes(std::span<const uint32_t> tensors,
                                  const TensorObject*& view) const {
  uint64_t viewed = 0;
  uint32_t views = 0;
  const TensorObject* base = nullptr;
  for (const uint32_t index : tensors) {
    const TensorObject& tensor = found_.tensors[index];
    if (IsHeldByPython(tensor)) {
      viewed = SaturatingAdd(viewed, BytesOf(tensor));
      views += tensor.autograd != 0 ? 1 : 0;
      view = &tensor;
    } else if (std::exchange(base, &tensor) != nullptr) {
      return 0;
    }
  }
  const bool base_is_needed =
      base != nullptr && base->references > views + (base->holds_python_object ? 1 : 0);
  return base_is_needed ? 0 : viewed;
}

std::optional<std::vector<int64_t>> TensorRoles::ShapeOf(const TensorObject& tensor) const {
  constexpr uint64_t kMaxDimensions = 64;
  if (tensor.dimensions > kMaxDimensions) return std::nullopt;
  std::vector<int64_t> shape(tensor.sizes.begin(), tensor.sizes.end());
  shape.resize(tensor.sizes_address != 0 ? 0 : tensor.dimensions);
  const std::string outside = memory_.Read(tensor.sizes_address, tensor.dimensions * kWordBytes);
  for (size_t at = 0; at < outside.size(); at += kWordBytes)
    shape.push_back(ValueAt<int64_t>(outside, at));
  uint64_t product = 1;
  for (const int64_t size : shape) product *= size;
  // A nested tensor keeps its sizes elsewhere.
  if (shape.size() != tensor.dimensions || product != tensor.element_count || product == 0)
    return std::nullopt;
  return shape;
}

TensorFacts TensorRoles::Describe(std::span<const uint32_t> tensors, uint64_t bytes) const {
  constexpr uint64_t kSmallShare = 4;
  if (tensors.empty()) return {};
  const auto merit = [&](uint32_t index) {
    const Role& role = roles_[index];
    const TensorObject& tensor = found_.tensors[index];
    // Of several members on one storage, the first names it.
    return std::tuple(RankOf(role.category, role.member != nullptr),
                      -reinterpret_cast<intptr_t>(role.member), BytesOf(tensor) == bytes,
                      tensor.python_object != 0, tensor.element_count);
  };
  const uint32_t best = *std::max_element(
      tensors.begin(), tensors.end(), [&](uint32_t a, uint32_t b) { return merit(a) < merit(b); });
  const Role& role = roles_[best];
  TensorFacts facts{.category = role.category};
  const auto is_plain_data = [&](uint32_t index) { return IsHeldByPython(found_.tensors[index]); };
  const auto has_history = [&](uint32_t index) {
    return roles_[index].category == Category::kActivation && !roles_[index].is_saved;
  };
  // The graph saves the model's inputs too.
  if (role.is_saved && std::none_of(tensors.begin(), tensors.end(), has_history) &&
      std::any_of(tensors.begin(), tensors.end(), is_plain_data)) {
    facts.category = Category::kInput;
  }
  if (role.member != nullptr && !role.member->name.empty()) {
    facts.name = role.member->name + (role.category == Category::kGradient ? ".grad" : "");
    facts.module = role.member->module;
  }
  const TensorObject* shown = &found_.tensors[best];
  const auto is_small = [&](uint32_t index) {
    return BytesOf(found_.tensors[index]) <= bytes / kSmallShare;
  };
  if (std::any_of(tensors.begin(), tensors.end(), is_small)) {
    const TensorObject* view = nullptr;
    const uint64_t viewed = ViewedBytes(tensors, view);
    if (viewed > 0 && viewed <= bytes / kSmallShare) {
      facts.viewed_bytes = viewed;
      shown = view;
    }
  }
  facts.shape = ShapeOf(*shown);
  if (facts.shape) facts.dtype = shown->dtype;
  return facts;
}

}  // namespace torchtrace
