#include "record/module_namer.h"

#include <algorithm>

#include "record/kernel_clock.h"

namespace torchtrace {
namespace {

// Modules are freed and their addresses used again, so what was read goes stale. Reading a large
// tree may still take only a small share of the tracer's time.
constexpr Nanos kShelfLife = kSecond;
constexpr Nanos kRestPerCost = 50;
constexpr Nanos kRestPerCostOnAMiss = 5;
constexpr size_t kMaxTrees = 1024;
constexpr size_t kMaxStrangers = 1024;

}  // namespace

ModulePlace ModuleNamer::Inner(uint64_t module, const ModulePlace& caller, Nanos now) {
  if (const std::optional<ModulePlace> place = Find(caller.root, module, now)) return *place;
  const Tree& own = TreeOf(module, now);
  return own.places.size() > 1 ? own.places.at(module) : caller;
}

ModulePlace ModuleNamer::Outermost(uint64_t module, std::span<const uint64_t> candidates,
                                   Nanos now) {
  if (trees_.size() > kMaxTrees) trees_.clear();
  Tree& own = TreeOf(module, now);
  if (!own.owner) {
    const auto owner = std::find_if(candidates.begin(), candidates.end(), [&](uint64_t candidate) {
      return candidate != 0 && TreeOf(candidate, now).places.contains(module);
    });
    own.owner = owner != candidates.end() ? *owner : module;
  }
  if (const std::optional<ModulePlace> place = Find(own.owner.value_or(module), module, now))
    return *place;
  return {.path = names_.Intern("(unknown module)"), .root = module};
}

std::optional<ModulePlace> ModuleNamer::Find(uint64_t root, uint64_t module, Nanos now) {
  Tree& tree = TreeOf(root, now);
  if (!tree.places.contains(module) && now - tree.read_at > kRestPerCostOnAMiss * tree.cost &&
      tree.strangers.size() < kMaxStrangers && tree.strangers.insert(module).second) {
    Read(root, tree, now);
  }
  const auto found = tree.places.find(module);
  return found != tree.places.end() ? std::optional(found->second) : std::nullopt;
}

ModuleNamer::Tree& ModuleNamer::TreeOf(uint64_t root, Nanos now) {
  const auto [entry, is_new] = trees_.try_emplace(root);
  Tree& tree = entry->second;
  if (is_new || now - tree.read_at > std::max(kShelfLife, kRestPerCost * tree.cost)) {
    tree.strangers.clear();
    tree.owner.reset();
    Read(root, tree, now);
  }
  return tree;
}

void ModuleNamer::Read(uint64_t root, Tree& tree, Nanos now) {
  if (!target_.python) return;
  const Nanos started = KernelNow();
  // If it cannot be read, it was freed after the event, and what was known of it still holds.
  if (const auto modules =
          ReadModuleTree(PythonObjects(ProcessMemory(target_.pid), *target_.python), root)) {
    tree.places.clear();
    for (const auto& [address, module] : *modules)
      tree.places[address] = {names_.Intern(module.path), root, module.order};
  }
  tree.read_at = now;
  tree.cost = KernelNow() - started;
}

}  // namespace torchtrace
