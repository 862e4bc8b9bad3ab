#include "base/text.h"

#include <gtest/gtest.h>

namespace torchtrace {
namespace {

TEST(Text, ControlCharactersAreSpelledOut) {
  EXPECT_EQ(ToPrintable("a\x1b[31m\nb"), "a\\x1b[31m\\x0ab");
  EXPECT_EQ(ToPrintable("\xc2\x9b"), "\\x9b");
  EXPECT_EQ(ToPrintable(std::string{'\xe2', '\x80', '\xae'}), "\\u202e");
}

TEST(Text, InvalidBytesAreReplacedAndOtherScriptsKept) {
  EXPECT_EQ(ToValidUtf8("a\xff\xc3"), "a\xEF\xBF\xBD\xEF\xBF\xBD");
  EXPECT_EQ(ToPrintable("訓練"), "訓練");
  EXPECT_EQ(DisplayWidth("訓練a"), 5U);
}

TEST(Text, ShorteningKeepsBothEndsAndWholeCharacters) {
  EXPECT_EQ(Shorten("aten::convolution_backward", 15), "aten::...ckward");
  EXPECT_EQ(Shorten("訓練訓練訓練", 9), "訓...練");
  EXPECT_EQ(Shorten("short", 5), "short");
}

TEST(Text, WrappingIndentsLaterLines) {
  EXPECT_EQ(Wrap("one two three four", 9), "one two\n  three\n  four\n");
}

}  // namespace
}  // namespace torchtrace
