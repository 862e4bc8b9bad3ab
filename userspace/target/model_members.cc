#include "target/model_members.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace torchtrace {
namespace {

using Entries = std::vector<PythonObjects::Entry>;

constexpr size_t kMaxMembers = 2'000'000;
constexpr size_t kMaxPathBytes = 512;

struct Module {
  Entries children;
  Entries parameters;
  Entries buffers;
};

using Modules = absl::flat_hash_map<uint64_t, Module>;

std::string Dotted(const std::string& path, const std::string& key) {
  return path.empty() || key.empty() ? path + key : path + "." + key;
}

Modules ReadModules(PythonObjects& objects, std::span<const uint64_t> addresses) {
  Modules modules;
  for (const uint64_t address : addresses) {
    for (const auto& [key, value] : objects.Attributes(address)) {
      if (key != "_modules" && key != "_parameters" && key != "_buffers") continue;
      Module& module = modules[address];
      Entries& entries = key == "_modules"      ? module.children
                         : key == "_parameters" ? module.parameters
                                                : module.buffers;
      entries = objects.DictEntries(value).value_or(Entries());
    }
  }
  return modules;
}

// In the order of named_parameters().
std::vector<ModelMember> MembersUnder(const Modules& modules, uint64_t root,
                                      const PythonObjects& objects) {
  std::vector<ModelMember> members;
  absl::flat_hash_set<uint64_t> seen;
  for (std::vector<std::pair<uint64_t, std::string>> pending = {{root, ""}}; !pending.empty();) {
    const auto [address, path] = std::move(pending.back());
    pending.pop_back();
    const auto found = modules.find(address);
    if (found == modules.end() || path.size() > kMaxPathBytes || !seen.insert(address).second)
      continue;
    const Module& module = found->second;
    const std::string owner =
        path.empty() ? objects.NameOfType(objects.TypeOf(address)).value_or("") : path;
    for (const auto& [key, value] : module.parameters)
      members.push_back({value, Category::kParameter, Dotted(path, key), owner});
    for (const auto& [key, value] : module.buffers)
      members.push_back({value, Category::kInput, Dotted(path, key), owner});
    for (auto child = module.children.rbegin(); child != module.children.rend(); ++child) {
      // torch.compile's wrapper is not a part of the model.
      pending.emplace_back(child->value,
                           child->key == "_orig_mod" ? path : Dotted(path, child->key));
    }
  }
  return members;
}

std::vector<ModelMember> MembersOfModules(PythonObjects& objects,
                                          std::span<const uint64_t> addresses) {
  const Modules modules = ReadModules(objects, addresses);
  absl::flat_hash_set<uint64_t> children;
  for (const auto& [address, module] : modules) {
    for (const auto& child : module.children) children.insert(child.value);
  }
  std::vector<std::vector<ModelMember>> models;
  size_t count = 0;
  for (const uint64_t address : addresses) {
    if (children.contains(address) || count > kMaxMembers) continue;
    count += models.emplace_back(MembersUnder(modules, address, objects)).size();
  }
  // The largest model names what it shares with others, such as the graphs traced from it.
  std::stable_sort(models.begin(), models.end(),
                   [](const auto& a, const auto& b) { return a.size() > b.size(); });
  std::vector<ModelMember> members;
  for (auto& model : models) std::move(model.begin(), model.end(), std::back_inserter(members));
  return members;
}

// State is mostly a dict of tensors, but some optimizers keep lists or dicts in it.
void AddState(PythonObjects& objects, const ModelMember& state, int depth,
              std::vector<ModelMember>& members) {
  constexpr int kMaxDepth = 4;
  if (depth > kMaxDepth || members.size() > kMaxMembers) return;
  const auto add = [&](uint64_t value, const std::string& key) {
    AddState(objects, {value, state.category, Dotted(state.name, key), state.module}, depth + 1,
             members);
  };
  if (const auto items = objects.DictItems(state.python_object)) {
    for (const auto& [key, value] : *items) add(value, objects.Str(key).value_or("state"));
  } else if (const auto elements = objects.Elements(state.python_object)) {
    for (size_t i = 0; i < elements->size(); ++i) add((*elements)[i], std::to_string(i));
  } else {
    members.push_back(state);
  }
}

}  // namespace

std::vector<ModelMember> ReadModelMembers(PythonObjects& objects, std::span<const uint64_t> modules,
                                          std::span<const uint64_t> optimizers) {
  using Objects = std::vector<uint64_t>;
  std::vector<ModelMember> members = MembersOfModules(objects, modules);
  absl::flat_hash_map<uint64_t, size_t> indices;
  for (size_t i = 0; i < members.size(); ++i) indices.try_emplace(members[i].python_object, i);
  for (const uint64_t optimizer : optimizers) {
    const uint64_t groups = objects.Attribute(optimizer, "param_groups");
    for (const uint64_t group : objects.Elements(groups).value_or(Objects())) {
      for (const uint64_t parameter :
           objects.Elements(objects.DictValue(group, "params")).value_or(Objects())) {
        if (members.size() < kMaxMembers && indices.try_emplace(parameter, members.size()).second)
          members.push_back({parameter, Category::kParameter});
      }
    }
    const auto states = objects.DictItems(objects.Attribute(optimizer, "state"));
    for (const auto& [parameter, value] : states.value_or(std::vector<PythonObjects::Item>())) {
      const auto index = indices.find(parameter);
      ModelMember state = index != indices.end() ? members[index->second] : ModelMember{};
      state.python_object = value;
      state.category = Category::kOptimizerState;
      AddState(objects, state, 0, members);
    }
  }
  return members;
}

}  // namespace torchtrace
