#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/arguments.h"

namespace torchtrace {
namespace {

using testing::HasSubstr;

std::string Complaint(std::vector<std::string> options) {
  options.insert(options.begin(), {"export", "f"});
  const absl::Status status = ParseArguments(std::move(options)).status();
  return CauseOf(status) + ". " + RemedyOf(status);
}

TEST(ExportArguments, TakeAQuery) {
  const auto command = std::get<ExportCommand>(
      *ParseArguments({"export", "f", "--format", "csv", "--metric", "allocated", "-o", "x",
                       "--group-by", "module", "--label", "l", "--steps", "1:3"}));
  EXPECT_EQ(command.file, "f");
  EXPECT_EQ(command.format, "csv");
  EXPECT_EQ(command.metric, "allocated");
  EXPECT_EQ(command.output, "x");
  EXPECT_TRUE(command.query.grouping.module);
  EXPECT_EQ(command.query.label, "l");
  EXPECT_EQ(command.query.steps, (StepRange{1, 3}));
}

TEST(ExportArguments, WrongUsageSaysWhatIsRight) {
  EXPECT_THAT(Complaint({"-o", "x"}), HasSubstr("--format is required"));
  EXPECT_THAT(Complaint({"--format", "csv"}), HasSubstr("--output is required"));
  EXPECT_THAT(Complaint({"--format", "csv", "-o", ""}), HasSubstr("Give it a path"));
  EXPECT_THAT(Complaint({"--format", "svg", "-o", "x"}), HasSubstr("Use html, folded, flamegraph"));
  EXPECT_THAT(Complaint({"--format", "csv", "--metric", "m", "-o", "x"}), HasSubstr("Use cpu"));
  EXPECT_THAT(Complaint({"--format", "pprof", "--group-by", "module", "-o", "x"}),
              HasSubstr("is for --format csv"));
  EXPECT_THAT(Complaint({"g", "--format", "chrome", "-o", "x"}), HasSubstr("Export each"));
  EXPECT_THAT(Complaint({"--format", "tensorboard", "-o", "-"}), HasSubstr("writes a folder"));
}

}  // namespace
}  // namespace torchtrace
