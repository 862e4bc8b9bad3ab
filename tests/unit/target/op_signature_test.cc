#include "target/op_signature.h"

#include <gtest/gtest.h>

namespace torchtrace {
namespace {

std::vector<int> Slots(std::string_view symbol, std::string_view result) {
  const std::vector<Parameter> parameters =
      ParametersOf(symbol, "op(...) -> " + std::string(result)).value();
  std::vector<int> slots;
  slots.reserve(parameters.size());
  for (const Parameter& parameter : parameters) slots.push_back(parameter.slot.value_or(-1));
  return slots;
}

TEST(OpSignature, AResultInMemoryTakesTheFirstSlot) {
  constexpr std::string_view kTwoTensors = "_ZN2at4_ops2mm4callERKNS_6TensorES4_";
  EXPECT_EQ(Slots(kTwoTensors, "Tensor"), (std::vector{1, 2}));
  EXPECT_EQ(Slots(kTwoTensors, "Tensor(a)"), (std::vector{1, 2}));
  EXPECT_EQ(Slots(kTwoTensors, "(Tensor(a!), Tensor(b!))"), (std::vector{1, 2}));
  EXPECT_EQ(Slots(kTwoTensors, "Tensor(a!)"), (std::vector{0, 1}));
  EXPECT_EQ(Slots(kTwoTensors, "bool"), (std::vector{0, 1}));
}

TEST(OpSignature, AViewThatDoesNotFitGoesOnTheStackAndLeavesItsRegister) {
  // (long x 5, ArrayRef<long>, long, long)
  EXPECT_EQ(Slots("_Z1flllllN3c108ArrayRefIlEEll", "()"), (std::vector{0, 1, 2, 3, 4, 6, 5, 8}));
}

TEST(OpSignature, NothingIsGuessedAfterAnUnknownType) {
  EXPECT_EQ(Slots("_Z1fl7Mysteryl", "()"), (std::vector{0, -1, -1}));
}

}  // namespace
}  // namespace torchtrace
