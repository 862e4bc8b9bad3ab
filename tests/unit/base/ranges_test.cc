#include "base/ranges.h"

#include "base/units.h"
#include "support.h"

namespace torchtrace {
namespace {

using testing::ElementsAre;

TEST(RangeSet, JoinsRangesThatTouchAndSplitsQueriesAtTheirEdges) {
  RangeSet set;
  for (const Range range : {Range{10, 20}, {40, 50}, {20, 25}, {45, 60}, {70, 70}}) set.Add(range);
  EXPECT_THAT(set.List(), ElementsAre(Range{10, 25}, Range{40, 60}));
  EXPECT_THAT(set.Inside({15, 45}), ElementsAre(Range{15, 25}, Range{40, 45}));
  EXPECT_THAT(set.Outside({0, 100}), ElementsAre(Range{0, 10}, Range{25, 40}, Range{60, 100}));
  EXPECT_TRUE(set.Contains(24));
  EXPECT_FALSE(set.Overlaps({25, 40}));
}

TEST(ParseBytes, TakesBinaryAndDecimalUnits) {
  EXPECT_EQ(*ParseBytes("4096"), 4096U);
  EXPECT_EQ(*ParseBytes("200M"), 200U << 20);
  EXPECT_EQ(*ParseBytes("1.5GiB"), 3U << 29);
  EXPECT_EQ(*ParseBytes("2MB"), 2'000'000U);
  for (const char* bad : {"", "M", "-1M", "5 apples", "1MM", "99999999999T"})
    EXPECT_FALSE(ParseBytes(bad).ok()) << bad;
}

}  // namespace
}  // namespace torchtrace
