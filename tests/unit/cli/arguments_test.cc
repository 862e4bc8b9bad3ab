#include "cli/arguments.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace torchtrace {
namespace {

using testing::ElementsAre;
using Words = std::vector<std::string>;

TEST(Arguments, Attach) {
  const auto command = std::get<RecordCommand>(*ParseArguments(
      {"-p", "010,2", "-p", "3", "-d", "2m", "-o", "x", "--exact", "--rows", "5", "--json"}));
  EXPECT_THAT(command.pids, ElementsAre(10, 2, 3));
  EXPECT_EQ(command.duration, 120 * kSecond);
  EXPECT_EQ(command.output, "x");
  EXPECT_EQ(command.report.rows, 5U);
  EXPECT_TRUE(command.report.json);
}

TEST(Arguments, AllAfterTheSeparatorIsTheCommands) {
  const auto command =
      std::get<RecordCommand>(*ParseArguments({"--", "report", "-p", "--", "--json"}));
  EXPECT_THAT(command.command, ElementsAre("report", "-p", "--", "--json"));
  EXPECT_FALSE(command.report.json);
}

TEST(Arguments, Report) {
  const auto command =
      std::get<ReportCommand>(*ParseArguments({"report", "f", "--sort-by", "count"}));
  EXPECT_EQ(command.files, std::vector<std::string>{"f"});
  EXPECT_EQ(command.report.sort_by, Measure::kCount);
}

TEST(Arguments, EachCommandHasItsOwnHelp) {
  EXPECT_THAT(std::get<PrintCommand>(*ParseArguments({"report", "--help"})).text,
              testing::HasSubstr("torchtrace report [OPTIONS] FILE"));
}

TEST(Arguments, WrongUsageHasACauseAndARemedy) {
  for (const Words& words :
       {Words{}, Words{"--"}, Words{"123"}, Words{"-p"}, Words{"-p", "0"}, Words{"-p", "12x"},
        Words{"-p", "1", "--", "python"}, Words{"-p", "1", "-d", "soon"},
        Words{"-p", "1", "--rows", "-2"}, Words{"-p", "1", "--sort-by", "size"}, Words{"report"},
        Words{"--json", "report", "f"}, Words{"doctor", "extra"}}) {
    const auto command = ParseArguments(words);
    EXPECT_FALSE(command.ok()) << testing::PrintToString(words);
    EXPECT_NE(RemedyOf(command.status()), "") << testing::PrintToString(words);
  }
}

}  // namespace
}  // namespace torchtrace
