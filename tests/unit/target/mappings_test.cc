#include "target/mappings.h"

#include <gtest/gtest.h>
#include <unistd.h>

namespace torchtrace {
namespace {

TEST(Mappings, PathsKeepTheirSpaces) {
  const std::vector<Mapping> mappings = ParseMappings(
      "7f00-8000 r-xp 0000a000 fd:01 42          /my libs/libc10.so (deleted)\n"
      "9000-a000 rw-p 00000000 00:00 0 \n"
      "nonsense\n");
  ASSERT_EQ(mappings.size(), 2U);
  EXPECT_EQ(mappings[0].path, "/my libs/libc10.so (deleted)");
  EXPECT_EQ(mappings[0].offset, 0xa000U);
  EXPECT_EQ(mappings[0].file.inode, 42U);
  EXPECT_TRUE(mappings[0].executable);
  EXPECT_EQ(mappings[1].path, "");
  EXPECT_FALSE(mappings[1].executable);
}

TEST(Mappings, AProcessCannotNameTheKernelsFilesAsItsSource) {
  EXPECT_TRUE(OpenFileOfProcess(getpid(), "/etc/passwd").ok());
  EXPECT_FALSE(OpenFileOfProcess(getpid(), "/proc/self/status").ok());
  EXPECT_FALSE(OpenFileOfProcess(getpid(), "/dev/null").ok());
  EXPECT_FALSE(OpenFileOfProcess(getpid(), "/proc/self/root/etc/passwd").ok());
  EXPECT_FALSE(OpenFileOfProcess(getpid(), "../../../../../../../../etc/passwd").ok());
}

}  // namespace
}  // namespace torchtrace
