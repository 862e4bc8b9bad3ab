#include "target/seccomp_filter.h"

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/syscall.h>

#include <cstddef>

#include "binary/thread_context.h"

namespace torchtrace {
namespace {

std::string SeccompProgram(const std::vector<sock_filter>& steps) {
  return {reinterpret_cast<const char*>(steps.data()), steps.size() * sizeof(sock_filter)};
}

// Shaped like a container runtime's: other processors and high numbers kill, and clone depends on
// its flags.
std::string ContainerFilter(uint32_t for_bad_clone) {
  return SeccompProgram({
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, arch)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, kSeccompArchitecture, 0, 8),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, 1000, 6, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0x7e020000),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, for_bad_clone),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_THREAD),
  });
}

TEST(SeccompFilter, FollowsOnlyThePathsOfTheCall) {
  const std::string filter = ContainerFilter(SECCOMP_RET_ERRNO | 1);
  EXPECT_EQ(JudgeSystemCall({filter}, SYS_mmap), SeccompVerdict::kAllowed);
  EXPECT_EQ(JudgeSystemCall({filter}, SYS_clone), SeccompVerdict::kMayFail);
  EXPECT_EQ(JudgeSystemCall({filter}, 1000), SeccompVerdict::kMayKill);
}

TEST(SeccompFilter, TakesTheWorstOfAllFiltersAndArguments) {
  EXPECT_EQ(JudgeSystemCall({}, SYS_clone), SeccompVerdict::kAllowed);
  EXPECT_EQ(JudgeSystemCall({ContainerFilter(SECCOMP_RET_TRAP), ContainerFilter(SECCOMP_RET_LOG)},
                            SYS_clone),
            SeccompVerdict::kMayKill);
}

}  // namespace
}  // namespace torchtrace
