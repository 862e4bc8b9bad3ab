// Gives the nn.Modules on a process's stacks their paths, such as encoder.layers.0.linear1.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "capture/interner.h"
#include "target/module_tree.h"
#include "target/process_layout.h"

namespace torchtrace {

struct ModulePlace {
  NameId path = NameId::kNone;
  uint64_t root = 0;   // The module that the path starts from.
  uint32_t order = 0;  // Among that one's submodules.
  uint64_t type = 0;
};

class ModuleNamer {
 public:
  ModuleNamer(const TargetInfo& target, Interner& names) : target_(target), names_(names) {}

  // For a module that is called within `caller`. One that is not of its tree counts as a part of
  // the caller, unless it has submodules of its own.
  ModulePlace Inner(uint64_t module, const ModulePlace& caller, Nanos now);

  // For a module that no other calls. It may still be the submodule of one that was seen before, as
  // under activation checkpointing, or of one of `candidates`, as when a method other than forward
  // calls it.
  ModulePlace Outermost(uint64_t module, uint64_t type, std::span<const uint64_t> candidates,
                        Nanos now);

  // Its path, with a number if it is not the first model of that name.
  NameId NameOfOutermost(uint64_t module, const ModulePlace& place);

 private:
  struct Tree {
    absl::flat_hash_map<uint64_t, ModulePlace> places;  // Empty if it is no module.
    absl::flat_hash_set<uint64_t> strangers;  // Looked for since the last reading, in vain.
    Nanos read_at = 0;
    Nanos cost = 0;
  };

  struct Root {
    ModulePlace place;
    Nanos found_at = 0;
  };

  ModulePlace Locate(uint64_t module, uint64_t type, std::span<const uint64_t> candidates,
                     Nanos now);
  Tree& TreeOf(uint64_t root, Nanos now);
  void Read(uint64_t root, Tree& tree, Nanos now);
  std::optional<ModulePlace> Find(uint64_t root, uint64_t module, Nanos now);

  const TargetInfo& target_;
  Interner& names_;
  absl::node_hash_map<uint64_t, Tree> trees_;
  absl::flat_hash_map<std::pair<uint64_t, uint64_t>, Root> roots_;  // By address and type.
  absl::flat_hash_map<NameId, std::vector<uint64_t>> namesakes_;
};

}  // namespace torchtrace
