#include "record/module_namer.h"

#include <fmt/format.h>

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

ModulePlace ModuleNamer::Outermost(uint64_t module, uint64_t type,
                                   std::span<const uint64_t> candidates, Nanos now) {
  if (trees_.size() > kMaxTrees) trees_.clear();
  if (roots_.size() > kMaxTrees) roots_.clear();
  const auto [entry, is_new] = roots_.try_emplace({module, type});
  if (is_new || now - entry->second.found_at > kShelfLife)
    entry->second = {Locate(module, type, candidates, now), now};
  return entry->second.place;
}

ModulePlace ModuleNamer::Locate(uint64_t module, uint64_t type,
                                std::span<const uint64_t> candidates, Nanos now) {
  // What is known of that address may be of an earlier module.
  Tree& own = trees_[module];
  const auto known = own.places.find(module);
  if (known == own.places.end() || known->second.type != type ||
      now - own.read_at > kRestPerCost * own.cost) {
    Read(module, own, now);
  }
  std::vector<uint64_t> owners(candidates.begin(), candidates.end());
  for (const auto& [root, tree] : trees_) {
    if (tree.places.contains(module)) owners.push_back(root);
  }
  const Tree* largest = nullptr;
  for (const uint64_t owner : owners) {
    if (owner == 0) continue;
    const Tree& tree = TreeOf(owner, now);
    const auto place = tree.places.find(module);
    if (place == tree.places.end() || place->second.type != type) continue;
    if (largest == nullptr || tree.places.size() > largest->places.size()) largest = &tree;
  }
  if (largest != nullptr) return largest->places.at(module);
  // It is gone already, and its class is all that is left of it.
  trees_[module].places.clear();
  const auto name =
      target_.python ? PythonObjects(ProcessMemory(target_.pid), *target_.python).NameOfType(type)
                     : std::nullopt;
  return {.path = names_.Intern(name.value_or("(unknown module)")), .root = module, .type = type};
}

NameId ModuleNamer::NameOfOutermost(uint64_t module, const ModulePlace& place) {
  constexpr size_t kMaxNamesakes = 16;
  // One with no submodules is often made for a single call, each time at another address.
  const auto tree = trees_.find(module);
  if (tree == trees_.end() || tree->second.places.size() <= 1) return place.path;
  std::vector<uint64_t>& namesakes = namesakes_[place.path];
  const auto index = static_cast<size_t>(std::find(namesakes.begin(), namesakes.end(), module) -
                                         namesakes.begin());
  if (index == namesakes.size() && index < kMaxNamesakes) namesakes.push_back(module);
  return index == 0 ? place.path
                    : names_.Intern(fmt::format("{} ({})", names_.TextOf(place.path), index + 1));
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
    tree.places.clear();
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
      tree.places[address] = {names_.Intern(module.path), root, module.order, module.type};
  }
  tree.read_at = now;
  tree.cost = KernelNow() - started;
}

}  // namespace torchtrace
