#include "target/module_tree.h"

#include <utility>
#include <vector>

namespace torchtrace {

std::optional<ModuleTree> ReadModuleTree(PythonObjects objects, uint64_t root) {
  constexpr size_t kMaxModules = 100'000;
  constexpr size_t kMaxPathBytes = 512;
  ModuleTree tree;
  std::vector<std::pair<uint64_t, std::string>> pending = {{root, ""}};
  for (size_t visits = 0; !pending.empty() && visits < kMaxModules; ++visits) {
    const auto [module, path] = std::move(pending.back());
    pending.pop_back();
    if (path.size() > kMaxPathBytes ||
        !tree.try_emplace(module,
                          Submodule{path, static_cast<uint32_t>(visits), objects.TypeOf(module)})
             .second)
      continue;
    const auto children = objects.DictEntries(objects.Attribute(module, "_modules"));
    if (!children && module == root) return std::nullopt;
    if (!children) continue;
    for (auto child = children->rbegin(); child != children->rend() && pending.size() < kMaxModules;
         ++child) {
      pending.emplace_back(child->value, path.empty() ? child->key : path + "." + child->key);
    }
  }
  const std::optional<std::string> type = objects.NameOfType(tree[root].type);
  if (!type) return std::nullopt;
  tree[root].path = *type;
  return tree;
}

}  // namespace torchtrace
