#include "target/op_signature.h"

#include <algorithm>
#include <initializer_list>

#include "binary/processor.h"
#include "binary/symbol_index.h"

namespace torchtrace {
namespace {

bool IsOneOf(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

std::vector<std::string_view> SplitTypes(std::string_view list) {
  std::vector<std::string_view> types;
  int depth = 0;
  size_t start = 0;
  for (size_t at = 0; at < list.size(); ++at) {
    depth += list[at] == '<' ? 1 : (list[at] == '>' ? -1 : 0);
    if (depth != 0 || list[at] != ',') continue;
    types.push_back(list.substr(start, at - start));
    start = std::min(at + 2, list.size());
  }
  if (!list.empty()) types.push_back(list.substr(start));
  return types;
}

bool IsSmallValue(std::string_view type) {
  return IsOneOf(type, {"bool", "signed char", "c10::ScalarType", "c10::Layout", "c10::Device",
                        "c10::MemoryFormat"});
}

// A class with a destructor is passed by its address.
bool HasDestructor(std::string_view type) {
  return IsOneOf(type, {"c10::SymInt", "at::Generator", "c10::Storage"});
}

bool IsView(std::string_view type) {
  return type.starts_with("c10::ArrayRef<") || type.starts_with("std::basic_string_view<") ||
         type.starts_with("c10::basic_string_view<");
}

std::optional<Passing> PassingOf(std::string_view type) {
  if (type.ends_with('&') || IsSmallValue(type) || HasDestructor(type) ||
      IsOneOf(type, {"long", "at::Dimname"}) || type.starts_with("std::array<bool,")) {
    return Passing{.integers = 1};
  }
  if (type == "double") return Passing{.floats = 1};
  if (IsView(type)) return Passing{.integers = 2};
  // The rest are optionals. That of PyTorch 2.1 packs a view differently, which is left unknown.
  if (type.starts_with("c10::OptionalArrayRef<")) return Passing{.integers = 3};
  if (!type.starts_with("std::optional<") && !type.starts_with("c10::optional<"))
    return std::nullopt;
  const std::string_view inner = type.substr(type.find('<') + 1, type.size() - type.find('<') - 2);
  if (IsSmallValue(inner) || HasDestructor(inner)) return Passing{.integers = 1};
  if (inner == "long") return Passing{.integers = 2};
  if (inner == "double") return Passing{.integers = 1, .floats = 1};
  if (IsView(inner) && type.starts_with("std::")) return Passing{.integers = 3};
  return std::nullopt;
}

ParameterType TypeOf(std::string_view type) {
  if (IsOneOf(type, {"at::Tensor const&", "at::Tensor&"})) return ParameterType::kTensor;
  if (type == "std::optional<at::Tensor> const&") return ParameterType::kOptionalTensor;
  if (type == "c10::optional<at::Tensor> const&") return ParameterType::kOldOptionalTensor;
  if (IsOneOf(type, {"c10::ArrayRef<long>", "c10::ArrayRef<c10::SymInt>"}))
    return ParameterType::kIntegers;
  if (type == "std::array<bool, 3ul>") return ParameterType::kThreeBools;
  return type == "bool" ? ParameterType::kBool : ParameterType::kOther;
}

bool ReturnsInMemory(std::string_view schema) {
  const std::string_view result = schema.substr(schema.rfind(") -> ") + 5);
  const bool is_reference = result.starts_with("Tensor(") &&
                            result.find("!)") != std::string_view::npos &&
                            result.find('[') == std::string_view::npos;
  return !is_reference && !IsOneOf(result, {"()", "int", "bool", "float", "ScalarType", "QScheme"});
}

}  // namespace

std::optional<std::vector<Parameter>> ParametersOf(std::string_view symbol,
                                                   std::string_view schema) {
  const std::string signature = Demangle(symbol);
  const size_t open = signature.find('(');
  if (open == std::string::npos || !signature.ends_with(')') ||
      schema.find(") -> ") == std::string_view::npos)
    return std::nullopt;
  ArgumentPlacer placer;
  if (ReturnsInMemory(schema)) placer.Place({.integers = 1});
  std::vector<Parameter> parameters;
  bool lost = false;
  for (const std::string_view type :
       SplitTypes(std::string_view(signature).substr(open + 1, signature.size() - open - 2))) {
    const std::optional<Passing> passing = PassingOf(type);
    lost |= !passing;
    parameters.push_back({.type = TypeOf(type)});
    if (!lost) parameters.back().slot = placer.Place(*passing);
  }
  return parameters;
}

}  // namespace torchtrace
