#include "base/units.h"

#include <gtest/gtest.h>

namespace torchtrace {
namespace {

TEST(ParseDuration, TakesSecondsByDefaultAndUnits) {
  EXPECT_EQ(*ParseDuration("10"), 10 * kSecond);
  EXPECT_EQ(*ParseDuration("0.5"), 500 * kMillisecond);
  EXPECT_EQ(*ParseDuration("500ms"), 500 * kMillisecond);
  EXPECT_EQ(*ParseDuration("1h30m"), 5400 * kSecond);
}

TEST(ParseDuration, RefusesWhatIsNotAPositiveTime) {
  for (const char* text : {"", "0", "0s", "-5", "ten", "inf", "1m30", "1,5", "999999999h", "."}) {
    const auto duration = ParseDuration(text);
    EXPECT_FALSE(duration.ok()) << text;
    EXPECT_NE(RemedyOf(duration.status()), "") << text;
  }
}

TEST(Format, MatchesWhatPeopleRead) {
  EXPECT_EQ(FormatDuration(1'500), "1.500us");
  EXPECT_EQ(FormatDuration(2'345'678), "2.346ms");
  EXPECT_EQ(FormatDuration(61 * kSecond), "61.000s");
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(16 << 20), "16.00 MiB");
  EXPECT_EQ(FormatBytes(UINT64_MAX), "16.00 EiB");
  EXPECT_EQ(FormatCount(1234567), "1,234,567");
  EXPECT_EQ(FormatCount(123), "123");
  EXPECT_EQ(FormatPercent(1, 0), "0.00%");
}

}  // namespace
}  // namespace torchtrace
