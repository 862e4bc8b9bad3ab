#include "target/cpp_classes.h"

#include <array>
#include <set>
#include <utility>

namespace torchtrace {
namespace {

constexpr std::array<std::pair<std::string_view, CppClass>, 5> kRoots = {{
    {"N3c1011StorageImplE", CppClass::kStorage},
    {"N3c1010TensorImplE", CppClass::kTensor},
    {"N2at16SparseTensorImplE", CppClass::kSparseTensor},
    {"N5torch8autograd4NodeE", CppClass::kBackwardNode},
    {"N5torch5optim19OptimizerParamStateE", CppClass::kOptimizerState},
}};

// The Itanium ABI's forms of type_info for a class with one plain base, and with any others.
constexpr std::string_view kOneBase = "N10__cxxabiv120__si_class_type_infoE";
constexpr std::string_view kSeveralBases = "N10__cxxabiv121__vmi_class_type_infoE";

}  // namespace

// The loader writes a vtable's pointers, except in a program with a fixed address.
CppClasses::CppClasses(AddressSpace& space) : space_(space) {
  std::set<FileId> libraries;
  for (const Mapping& mapping : space.mappings()) {
    if (mapping.executable && !mapping.is_anonymous()) libraries.insert(mapping.file);
  }
  for (const Mapping& mapping : space.mappings()) {
    if (mapping.executable || !libraries.contains(mapping.file)) continue;
    if (mapping.start <= UINT32_MAX) vtable_ranges_.Add(mapping.range());
    for (const Range run : space.pages().Written(mapping.range())) vtable_ranges_.Add(run);
  }
}

CppClass CppClasses::Of(uint64_t vtable) {
  constexpr size_t kMaxVtables = 1'000'000;
  if (!vtable_ranges_.Contains(vtable)) return CppClass::kOther;
  if (const auto known = by_vtable_.find(vtable); known != by_vtable_.end()) return known->second;
  if (by_vtable_.size() >= kMaxVtables) by_vtable_.clear();
  return by_vtable_[vtable] = OfTypeInfo(TypeInfoOf(vtable), 0);
}

// Before a class's main vtable lie a zero and its type_info.
uint64_t CppClasses::TypeInfoOf(uint64_t vtable) {
  if (vtable % kWordBytes != 0) return 0;
  const std::string prefix = space_.ReadConstant(vtable - 2 * kWordBytes, 2 * kWordBytes);
  return ValueAt(prefix, 0) == 0 ? ValueAt(prefix, kWordBytes) : 0;
}

std::string CppClasses::NameOf(uint64_t type_info) {
  constexpr size_t kLongestWanted = 48;
  const uint64_t name = ValueAt(space_.ReadConstant(type_info + kWordBytes, kWordBytes), 0);
  const std::string text = space_.ReadConstant(name, kLongestWanted);
  return text.substr(0, text.find('\0'));
}

CppClass CppClasses::OfTypeInfo(uint64_t type_info, int depth) {
  constexpr int kMaxDepth = 16;
  constexpr uint32_t kMaxBases = 4;
  if (type_info == 0 || depth > kMaxDepth) return CppClass::kOther;
  const auto [known, is_new] = by_type_info_.try_emplace(type_info, CppClass::kOther);
  if (!is_new) return known->second;

  const std::string name = NameOf(type_info);
  for (const auto& [root, kind] : kRoots) {
    if (name == root) return by_type_info_[type_info] = kind;
  }
  const std::string fields = space_.ReadConstant(type_info, (3 + 2 * kMaxBases) * kWordBytes);
  const auto [form, is_new_form] = forms_.try_emplace(ValueAt(fields, 0));
  if (is_new_form) form->second = NameOf(TypeInfoOf(form->first));
  uint64_t base = form->second == kOneBase ? ValueAt(fields, 2 * kWordBytes) : 0;
  const uint32_t bases = form->second == kSeveralBases ? ValueAt<uint32_t>(fields, 20) : 0;
  // Only a base at the object's own start shares its vtable pointer.
  for (uint32_t i = 0; i < bases && i < kMaxBases && base == 0; ++i) {
    const size_t entry = (3 + 2 * i) * kWordBytes;
    if (ValueAt(fields, entry + kWordBytes) >> 8 == 0) base = ValueAt(fields, entry);
  }
  const CppClass kind = OfTypeInfo(base, depth + 1);
  return by_type_info_[type_info] = kind;
}

}  // namespace torchtrace
