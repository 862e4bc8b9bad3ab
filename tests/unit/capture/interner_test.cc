#include "capture/interner.h"

#include "support.h"

namespace torchtrace {
namespace {

TEST(Interner, AtItsLimitsItSaysSoAndStopsGrowing) {
  RecordList out;
  Interner interner(out, {.names = 3, .frames = 1});
  EXPECT_EQ(interner.Intern("a"), interner.Intern("a"));
  const NameId last_kept = interner.Intern("b");
  EXPECT_NE(interner.Intern("c"), last_kept);
  EXPECT_EQ(interner.Intern("c"), interner.Intern("d"));
  EXPECT_EQ(out.All<Name>().back().text, "(other)");
  EXPECT_NE(interner.Intern(StackFrame{.line = 1}), StackId::kNone);
  EXPECT_EQ(interner.Intern(StackFrame{.line = 2}), StackId::kNone);
  EXPECT_EQ(out.All<Notice>().size(), 2U);
}

TEST(Interner, NamesThatTakeTooManyBytesAreNotToldApart) {
  RecordList out;
  Interner interner(out, {.name_bytes = 4});
  EXPECT_EQ(interner.TextOf(interner.Intern("abc")), "abc");
  EXPECT_EQ(interner.TextOf(interner.Intern("de")), "(other)");
  EXPECT_EQ(interner.TextOf(interner.Intern("fg")), "(other)");
  EXPECT_EQ(out.All<Notice>().size(), 1U);
}

}  // namespace
}  // namespace torchtrace
