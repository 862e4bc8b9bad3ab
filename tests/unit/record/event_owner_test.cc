#include "record/event_owner.h"

#include <gtest/gtest.h>
#include <unistd.h>

namespace torchtrace {
namespace {

constexpr pid_t kPidOfNobody = (1 << 22) + 1;  // Above the kernel's largest.

TEST(EventOwner, IsReadBackFromItsGroup) {
  const std::string group = EventOwner{4026531836, 12, 345}.group();
  EXPECT_EQ(group, "torchtrace_4026531836_12_345");
  EXPECT_EQ(EventOwner::OfGroup(group).value_or(EventOwner{}).group(), group);
}

TEST(EventOwner, OtherToolsGroupsHaveNone) {
  for (const char* group : {"uprobes", "torchtrace", "other_1_2_3", "torchtrace_1_2",
                            "torchtrace_1_2_3_4", "torchtrace_1_0_3", "torchtrace_1_02_3"})
    EXPECT_FALSE(EventOwner::OfGroup(group)) << group;
}

TEST(EventOwner, IsGoneOnlyIfThatIsCertain) {
  const EventOwner self{7, getpid(), 100};
  EXPECT_FALSE(self.IsGone(self));
  EXPECT_FALSE((EventOwner{7, getppid(), 1}.IsGone(self)));
  EXPECT_TRUE((EventOwner{7, kPidOfNobody, 1}.IsGone(self)));
  EXPECT_TRUE((EventOwner{7, getpid(), 1}.IsGone(self))) << "its PID has been used again";
  EXPECT_FALSE((EventOwner{8, kPidOfNobody, 1}.IsGone(self))) << "its namespace may be hidden";
}

}  // namespace
}  // namespace torchtrace
