// Numbers for chains of nested ops.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "capture/records.h"

namespace torchtrace {

enum class ChainId : uint32_t { kEmpty = 0 };

class OpChains {
 public:
  struct Link {
    ChainId outer = ChainId::kEmpty;
    NameId name = NameId::kNone;
    OpKind kind = OpKind::kOperator;
  };

  // Calls of one name that lie directly in each other are one link.
  ChainId Extend(ChainId chain, const OpEnter& op) {
    if (chain != ChainId::kEmpty && Innermost(chain).name == op.name) return chain;
    const auto [entry, is_new] =
        ids_.try_emplace({chain, op.name}, static_cast<ChainId>(links_.size()));
    if (is_new) links_.push_back({chain, op.name, op.kind});
    return entry->second;
  }

  // Outermost first.
  std::vector<Link> LinksOf(ChainId chain) const {
    std::vector<Link> links;
    for (; chain != ChainId::kEmpty; chain = Innermost(chain).outer)
      links.push_back(Innermost(chain));
    return {links.rbegin(), links.rend()};
  }

 private:
  const Link& Innermost(ChainId chain) const { return links_[static_cast<size_t>(chain)]; }

  std::vector<Link> links_{1};
  absl::flat_hash_map<std::pair<ChainId, NameId>, ChainId> ids_;
};

}  // namespace torchtrace
