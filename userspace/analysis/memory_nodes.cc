#include "analysis/memory_nodes.h"

#include "analysis/category.h"
#include "analysis/part.h"

namespace torchtrace {

TensorSite SiteOf(const TensorLife& life, Category category) {
  const Place place = life.birthplace.value_or(Place{});
  return {life.device, life.birthplace.has_value(), place.context, place.chain, category};
}

size_t NodeOfTensors(const TensorSite& site, const Definitions& definitions, GrowingTree& tree) {
  size_t node = site.was_seen_made ? tree.NodeOf(definitions.Get(site.context).stack, site.chain)
                                   : tree.Note(0, "not seen being made");
  if (!site.device.is_cpu()) node = tree.Note(node, NameOf(site.device));
  return site.category ? tree.Note(node, NameOf(*site.category)) : node;
}

size_t NodeOfShare(const StackShare& share, GrowingTree& tree) {
  return share.stack != StackId::kNone ? tree.NodeOf(share.stack, ChainId::kEmpty)
                                       : tree.Note(0, "no stack");
}

size_t NodeOfPages(const StackShare& share, bool has_part, GrowingTree& tree) {
  size_t node = NodeOfShare(share, tree);
  if (has_part) node = tree.Note(node, WordsFor(static_cast<Part>(share.kind)));
  return (share.flags & StackShare::kCopiedOnWrite) != 0 ? tree.Note(node, "copied on write")
                                                         : node;
}

}  // namespace torchtrace
