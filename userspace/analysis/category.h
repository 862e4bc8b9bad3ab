// Bytes by category, and the words for categories, origins and devices.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/saturating.h"
#include "capture/tensor.h"

namespace torchtrace {

// In the order in which outputs list them, and stack them from the bottom.
inline constexpr std::array<Category, kCategoryCount> kCategories = {
    Category::kParameter, Category::kGradient,  Category::kOptimizerState, Category::kActivation,
    Category::kInput,     Category::kTemporary, Category::kAutogradDetail, Category::kUnknown};

class CategoryBytes {
 public:
  // A category from a later version counts as unknown.
  uint64_t& operator[](Category category) { return bytes_[IndexOf(category)]; }
  uint64_t operator[](Category category) const { return bytes_[IndexOf(category)]; }

  uint64_t total() const {
    uint64_t sum = 0;
    for (const uint64_t bytes : bytes_) sum = SaturatingAdd(sum, bytes);
    return sum;
  }

 private:
  static size_t IndexOf(Category category) {
    return static_cast<size_t>(category) < kCategoryCount ? static_cast<size_t>(category) : 0;
  }

  std::array<uint64_t, kCategoryCount> bytes_{};
};

std::string_view NameOf(Category category);  // "optimizer_state"
std::string_view NameOf(Origin origin);      // "shared_memory"
std::string NameOf(Device device);           // "cuda:0"

}  // namespace torchtrace
