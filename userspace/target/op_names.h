// Ops' names, from libtorch's own symbols and schemas.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"

namespace torchtrace {

// NAME, if `symbol` is the mangled at::_ops::NAME::call.
std::optional<std::string_view> OpOfCallSymbol(std::string_view symbol);

// torch.profiler never lists these: a few accessors, and the ops behind labels.
bool IsHiddenOp(std::string_view name);

// NAME does not tell where the op's name ends and its overload's begins: add_out could be either.
// The schemas in the library's read-only data do.
class OpSchemas {
 public:
  explicit OpSchemas(std::string_view read_only_data);

  // "aten::add_" for "add__Tensor". Nothing if the library has no such schema.
  std::optional<std::string> NameOf(std::string_view op) const;

  // With no namespace, as in "add_.Tensor(Tensor(a!) self, ...) -> Tensor(a!)".
  std::optional<std::string> SchemaOf(std::string_view op) const;

 private:
  absl::flat_hash_map<std::string, std::string> schemas_;
};

}  // namespace torchtrace
