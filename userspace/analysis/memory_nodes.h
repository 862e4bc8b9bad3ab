// Where tensors and resident pages go in a tree of stacks.
#pragma once

#include <compare>
#include <optional>
#include "analysis/call_tree.h"
#include "analysis/tensor_life.h"

namespace torchtrace {

// What tensors must share in order to be added up.
struct TensorSite {
  Device device;
  bool was_seen_made = false;
  ContextId context = ContextId::kNone;
  ChainId chain = ChainId::kEmpty;
  std::optional<Category> category;

  auto operator<=>(const TensorSite&) const = default;
};

TensorSite SiteOf(const TensorLife& life, Category category);

size_t NodeOfTensors(const TensorSite& site, const Definitions& definitions, GrowingTree& tree);
size_t NodeOfShare(const StackShare& share, GrowingTree& tree);
// The shares that a kill leaves have no parts.
size_t NodeOfPages(const StackShare& share, bool has_part, GrowingTree& tree);

}  // namespace torchtrace
