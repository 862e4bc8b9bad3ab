#include "record/privileges.h"

#include <gmock/gmock.h>
#include <linux/capability.h>

namespace torchtrace {
namespace {

using ::testing::HasSubstr;

constexpr uint64_t kLeastCapabilities =
    uint64_t{1} << CAP_BPF | uint64_t{1} << CAP_PERFMON | uint64_t{1} << CAP_SYS_PTRACE;
constexpr uint64_t kEveryCapability = ~uint64_t{0};

TEST(Privileges, SysAdminStandsForBpfAndPerfmonButNotPtrace) {
  EXPECT_TRUE(CheckCapabilities({.capabilities = kLeastCapabilities}).ok());
  EXPECT_EQ(CauseOf(CheckCapabilities({.capabilities = 1 << CAP_SYS_ADMIN}).status()),
            "not root: CAP_SYS_PTRACE missing");
}

TEST(Privileges, NoCapabilityIsSuggestedInAUserNamespace) {
  EXPECT_THAT(CauseOf(CheckCapabilities({.in_user_namespace = true}).status()),
              HasSubstr("user namespace"));
}

TEST(Privileges, TheBpfSettingIsBlamedOnlyWhereItApplies) {
  Privileges privileges{.unprivileged_bpf_disabled = 2};
  EXPECT_THAT(CauseOf(WhyBpfIsForbidden(privileges)), HasSubstr("unprivileged_bpf_disabled is 2"));
  privileges.capabilities = kLeastCapabilities;
  EXPECT_THAT(CauseOf(WhyBpfIsForbidden(privileges)), HasSubstr("security module"));
  privileges.has_seccomp_filter = true;
  EXPECT_THAT(CauseOf(WhyBpfIsForbidden(privileges)), HasSubstr("seccomp"));
}

TEST(Privileges, ThePerfSettingIsBlamedOnlyWhereItApplies) {
  const auto cause = [](uint64_t capabilities, int paranoid) {
    return CauseOf(WhyPerfIsForbidden({.capabilities = capabilities,
                                       .has_seccomp_filter = true,
                                       .perf_event_paranoid = paranoid}));
  };
  EXPECT_THAT(cause(kLeastCapabilities, 4), HasSubstr("perf_event_paranoid is 4"));
  EXPECT_THAT(cause(0, 2), HasSubstr("CAP_PERFMON"));
  EXPECT_THAT(cause(kLeastCapabilities, 2), HasSubstr("seccomp"));
  EXPECT_THAT(cause(kEveryCapability, 4), HasSubstr("seccomp"));
}

}  // namespace
}  // namespace torchtrace
