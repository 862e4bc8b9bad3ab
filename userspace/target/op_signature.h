// Where an at::_ops::NAME::call finds each of its arguments.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace torchtrace {

enum class ParameterType : uint8_t {
  kOther,
  kTensor,
  kOptionalTensor,
  kOldOptionalTensor,  // c10::optional, up to PyTorch 2.1.
  kIntegers,
  kBool,
  kThreeBools,
};

struct Parameter {
  ParameterType type = ParameterType::kOther;
  std::optional<int> slot;  // As ArgumentPlacer counts. Nothing from the first unknown type on.

  bool operator==(const Parameter&) const = default;
};

// The C++ types are in the symbol. Only the schema has the result, whose address may be a hidden
// first argument. Nothing if the symbol cannot be read.
std::optional<std::vector<Parameter>> ParametersOf(std::string_view symbol,
                                                   std::string_view schema);

}  // namespace torchtrace
