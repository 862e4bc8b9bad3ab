#include "analysis/flops.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/saturating.h"

namespace torchtrace {
namespace {

using Values = std::span<const int64_t>;

// Empty unless the argument is there and of that kind.
Values ValuesOf(std::span<const Argument> arguments, size_t index, ArgumentKind kind) {
  if (index >= arguments.size() || arguments[index].kind != kind) return {};
  // Far above any real size, and low enough for the arithmetic on a convolution's sizes.
  constexpr int64_t kLargest = int64_t{1} << 30;
  const Values values = arguments[index].values;
  const bool sane =
      std::all_of(values.begin(), values.end(), [](int64_t v) { return v >= 0 && v <= kLargest; });
  return sane ? values : Values();
}

uint64_t Product(Values values, uint64_t product = 1) {
  for (const int64_t value : values) product = SaturatingMultiply(product, value);
  return product;
}

// `left` is [batch..., m, k], and `right` is [batch..., k, n] or [k].
uint64_t MatrixProduct(Values left, Values right) {
  if (left.empty() || right.empty()) return 0;
  return Product(right.size() > 1 ? right.last(1) : Values(), Product(left, 2));
}

// Each weight is used once for each sample and each position of the smaller of input and output.
uint64_t WeightUses(Values weight, Values smaller) {
  if (weight.size() < 3 || smaller.size() != weight.size()) return 0;
  return Product(smaller.subspan(2), Product(smaller.first(1), Product(weight, 2)));
}

uint64_t Convolution(std::span<const Argument> arguments) {
  const Values input = ValuesOf(arguments, 0, ArgumentKind::kTensor);
  const Values weight = ValuesOf(arguments, 1, ArgumentKind::kTensor);
  const Values stride = ValuesOf(arguments, 3, ArgumentKind::kIntegers);
  const Values padding = ValuesOf(arguments, 4, ArgumentKind::kIntegers);
  const Values dilation = ValuesOf(arguments, 5, ArgumentKind::kIntegers);
  const Values transposed = ValuesOf(arguments, 6, ArgumentKind::kIntegers);
  if (input.size() != weight.size() || stride.empty() || padding.empty() || dilation.empty() ||
      transposed.empty())
    return 0;
  if (transposed[0] != 0) return WeightUses(weight, input);
  std::vector<int64_t> output(input.begin(), input.end());
  for (size_t d = 2; d < output.size(); ++d) {
    // A single value serves every dimension.
    const auto at = [&](Values values) { return values[std::min(d - 2, values.size() - 1)]; };
    const int64_t reach = input[d] + 2 * at(padding) - at(dilation) * (weight[d] - 1) - 1;
    if (reach < 0 || at(stride) == 0) return 0;
    output[d] = reach / at(stride) + 1;
  }
  return WeightUses(weight, output);
}

uint64_t ConvolutionBackward(std::span<const Argument> arguments) {
  const Values transposed = ValuesOf(arguments, 7, ArgumentKind::kIntegers);
  const Values wanted = ValuesOf(arguments, 10, ArgumentKind::kIntegers);  // Input, weight, bias.
  if (transposed.empty() || wanted.size() != 3) return 0;
  const Values smaller = ValuesOf(arguments, transposed[0] != 0 ? 1 : 0, ArgumentKind::kTensor);
  return SaturatingMultiply(WeightUses(ValuesOf(arguments, 2, ArgumentKind::kTensor), smaller),
                            wanted[0] + wanted[1]);
}

}  // namespace

uint64_t CountFlops(std::string_view op, std::span<const Argument> arguments) {
  // Each with the position of its left factor.
  constexpr std::array<std::pair<std::string_view, size_t>, 14> kProducts = {
      {{"aten::mm", 0},
       {"aten::bmm", 0},
       {"aten::mv", 0},
       {"aten::_int_mm", 0},
       {"aten::_scaled_mm", 0},
       {"aten::addmm", 1},
       {"aten::addmm_", 1},
       {"aten::_addmm_activation", 1},
       {"aten::baddbmm", 1},
       {"aten::baddbmm_", 1},
       {"aten::addbmm", 1},
       {"aten::addbmm_", 1},
       {"aten::addmv", 1},
       {"aten::addmv_", 1}}};
  for (const auto& [name, left] : kProducts) {
    if (op != name) continue;
    return MatrixProduct(ValuesOf(arguments, left, ArgumentKind::kTensor),
                         ValuesOf(arguments, left + 1, ArgumentKind::kTensor));
  }
  if (op == "aten::convolution" || op == "aten::_convolution") return Convolution(arguments);
  return op == "aten::convolution_backward" ? ConvolutionBackward(arguments) : 0;
}

}  // namespace torchtrace
