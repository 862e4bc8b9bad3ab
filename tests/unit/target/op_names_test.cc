#include "target/op_names.h"

#include <gtest/gtest.h>

namespace torchtrace {
namespace {

using namespace std::string_view_literals;

TEST(OpNames, OnlyCallFunctionsAreOps) {
  EXPECT_EQ(OpOfCallSymbol("_ZN2at4_ops10add_Tensor4callERKNS_6TensorE"), "add_Tensor");
  for (const char* other :
       {"_ZN2at4_ops2mm10redispatchEv", "_ZN2at4_ops2mm4callEv.cold", "_ZN2at4_ops99mm4callEv",
        "_ZN2at4_opsL22create_mm_typed_handleEv", "main"}) {
    EXPECT_EQ(OpOfCallSymbol(other), std::nullopt) << other;
  }
}

TEST(OpNames, SchemasTellTheNameFromTheOverload) {
  const OpSchemas schemas(
      "add_.Tensor(Tensor(a!) self) -> Tensor(a!)\0add_(): a message\0"
      "aten::max_pool(Tensor self) -> Tensor\0max.dim(Tensor self) -> Tensor\0"
      "aten::max_dim(int a) -> int\0special_erf.out(Tensor self) -> Tensor\0"
      "quantized::mul(Tensor a) -> Tensor"sv);
  EXPECT_EQ(schemas.NameOf("add__Tensor"), "aten::add_");
  EXPECT_EQ(schemas.NameOf("max_pool"), "aten::max_pool");
  EXPECT_EQ(schemas.NameOf("max_dim"), "aten::max");
  EXPECT_EQ(schemas.NameOf("erf_out"), "aten::erf");
  EXPECT_EQ(schemas.NameOf("mul"), std::nullopt);
}

}  // namespace
}  // namespace torchtrace
