#include "analysis/flops.h"

#include <gtest/gtest.h>

namespace torchtrace {
namespace {

Argument Tensor(std::vector<int64_t> sizes) { return {ArgumentKind::kTensor, 6, std::move(sizes)}; }
Argument Integers(std::vector<int64_t> values) {
  return {ArgumentKind::kIntegers, 0, std::move(values)};
}
uint64_t Flops(std::string_view op, const std::vector<Argument>& arguments) {
  return CountFlops(op, arguments);
}

TEST(Flops, MatrixProducts) {
  EXPECT_EQ(Flops("aten::mm", {Tensor({2, 3}), Tensor({3, 5})}), 60U);
  EXPECT_EQ(Flops("aten::baddbmm", {Tensor({1}), Tensor({7, 2, 3}), Tensor({7, 3, 5})}), 420U);
  EXPECT_EQ(Flops("aten::mv", {Tensor({2, 3}), Tensor({3})}), 12U);
  EXPECT_EQ(Flops("aten::add", {Tensor({2, 3}), Tensor({2, 3})}), 0U);
  EXPECT_EQ(Flops("aten::mm", {Tensor({2, 3})}), 0U);
}

TEST(Flops, Convolutions) {
  std::vector<Argument> arguments = {Tensor({2, 4, 9, 9}), Tensor({4, 2, 3, 3}), {},
                                     Integers({2}),        Integers({1, 0}),     Integers({1, 1}),
                                     Integers({0})};
  EXPECT_EQ(Flops("aten::convolution", arguments), 2U * 72 * 2 * (5 * 4));
  arguments[6] = Integers({1});
  EXPECT_EQ(Flops("aten::convolution", arguments), 2U * 72 * 2 * (9 * 9));
  arguments[6] = Integers({0});
  arguments[3] = Integers({0});
  EXPECT_EQ(Flops("aten::convolution", arguments), 0U);
}

}  // namespace
}  // namespace torchtrace
