#include "cli/output_file.h"

#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

namespace torchtrace {
namespace {

TEST(OutputFileDeathTest, AnInterruptedCommandLeavesNothingBehind) {
  std::string folder = testing::TempDir() + "torchtrace-test-XXXXXX";
  ASSERT_NE(mkdtemp(folder.data()), nullptr);
  const auto write_until_killed = [&] {
    const auto file = OutputFile::Create(folder + "/out");
    if (file.ok() && WriteAll((*file)->fd(), "half").ok()) std::raise(SIGKILL);
  };
  EXPECT_EXIT(write_until_killed(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(std::filesystem::remove_all(folder), 1U);
}

}  // namespace
}  // namespace torchtrace
