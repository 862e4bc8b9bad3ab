#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/arguments.h"

namespace torchtrace {
namespace {

TEST(DiffArguments, TakeALimitAndAFlameGraph) {
  const auto command = std::get<DiffCommand>(*ParseArguments(
      {"diff", "a", "b", "--fail-above", "2.5%", "--flamegraph", "x.svg", "--metric", "peak"}));
  EXPECT_EQ(command.before, "a");
  EXPECT_EQ(command.after, "b");
  EXPECT_EQ(command.fail_above, 0.025);
  EXPECT_EQ(command.flame_graph, "x.svg");
  EXPECT_EQ(command.metric, "peak");
}

TEST(DiffArguments, WrongUsageSaysWhatIsWrong) {
  for (const auto& [option, value, cause] :
       {std::tuple("--fail-above", "-1", "is not a percentage"),
        std::tuple("--fail-above", "nan", "is not a percentage"),
        std::tuple("--fail-above", "inf", "is not a percentage"),
        std::tuple("--flamegraph", "-", "needs a file's name"),
        std::tuple("--metric", "cpu", "is for --flamegraph")}) {
    EXPECT_THAT(CauseOf(ParseArguments({"diff", "a", "b", option, value}).status()),
                testing::HasSubstr(cause));
  }
  EXPECT_THAT(CauseOf(ParseArguments({"diff", "a"}).status()),
              testing::HasSubstr("AFTER is required"));
}

}  // namespace
}  // namespace torchtrace
