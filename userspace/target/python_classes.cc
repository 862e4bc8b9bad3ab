#include "target/python_classes.h"

#include <initializer_list>
#include <vector>

namespace torchtrace {
namespace {

void AddWithSubclasses(PythonObjects& objects, uint64_t root, PythonClass kind,
                       PythonClasses& classes) {
  constexpr size_t kMaxClasses = 100'000;
  for (std::vector<uint64_t> pending = {root}; !pending.empty() && classes.size() < kMaxClasses;) {
    const uint64_t type = pending.back();
    pending.pop_back();
    if (!objects.IsType(type) || !classes.emplace(type, kind).second) continue;
    for (const uint64_t subclass : objects.Subclasses(type)) pending.push_back(subclass);
  }
}

}  // namespace

PythonClasses FindPythonClasses(PythonObjects& objects, uint64_t tensor_class) {
  const uint64_t method = objects.DictValue(objects.DictOfType(tensor_class), "backward");
  const uint64_t torch = objects.DictValue(objects.GlobalsOf(method), "torch");
  PythonClasses classes;
  const auto add = [&](std::initializer_list<std::string_view> path, PythonClass kind) {
    uint64_t object = torch;
    for (const std::string_view name : path) object = objects.Attribute(object, name);
    AddWithSubclasses(objects, object, kind, classes);
  };
  add({"nn", "Module"}, PythonClass::kModule);
  add({"nn", "Parameter"}, PythonClass::kParameter);
  add({"optim", "Optimizer"}, PythonClass::kOptimizer);
  add({"autograd", "function", "BackwardCFunction"}, PythonClass::kBackwardFunction);
  return classes;
}

}  // namespace torchtrace
