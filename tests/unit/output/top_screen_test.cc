#include "output/top_screen.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "output/top_text.h"

namespace torchtrace {
namespace {

using testing::HasSubstr;
using testing::Not;

// `count` processes, the later the larger, each with a child.
MachineUsage Machine(int count, const std::string& name = "parent") {
  MachineReading reading{.system = {.total = 1 << 30, .anonymous = 1 << 29}};
  for (int pid = 1; pid <= count; ++pid) {
    reading.processes.push_back(
        {.pid = pid, .command = name, .kinds = MemoryKinds{.anonymous = pid}});
    reading.processes.push_back({.pid = 1000 + pid, .parent = pid, .command = "child"});
  }
  return MachineTracker().Add(reading);
}

std::string Chosen(TopScreen& screen) {
  const std::string frame = screen.Draw(80, 24);
  const size_t start = frame.find("\x1b[7m");
  return frame.substr(start, frame.find("\x1b[m") - start);
}

TEST(TopRows, TheTopLevelAddsUpToWhatIsUsed) {
  const MachineUsage usage = Machine(3);
  int64_t sum = 0;
  for (const TopRow& row : TopRows(usage, TopOrder::kTotal, {})) {
    if (row.depth == 0) sum += row.bytes.value_or(0);
  }
  EXPECT_EQ(sum, usage.system.used());
}

TEST(TopText, SpellsOutControlCharacters) {
  EXPECT_THAT(FormatTopText(Machine(1, "a\x1b[2J\n"), TopOrder::kTotal, 200),
              HasSubstr("a\\x1b[2J\\x0a"));
}

TEST(TopScreen, TheCursorStaysOnItsRowAndInSight) {
  TopScreen screen(Machine(100), TopOrder::kTotal);
  screen.Type("\x1b[");  // A key may come in pieces.
  screen.Type("B");
  EXPECT_THAT(Chosen(screen), HasSubstr("+ 100 parent"));
  screen.Show(Machine(200));
  EXPECT_THAT(Chosen(screen), HasSubstr("+ 100 parent"));
  screen.Type("\x1bOCj");
  EXPECT_THAT(Chosen(screen), HasSubstr("1100 child"));
  screen.Type("\x1b[D\x1b[D");
  EXPECT_THAT(Chosen(screen), HasSubstr("+ 100 parent"));
  EXPECT_THAT(screen.Draw(80, 24), Not(HasSubstr("child")));
  screen.Show(Machine(0));
  EXPECT_THAT(Chosen(screen), HasSubstr("unexplained"));
}

TEST(TopScreen, WarningsDoNotPushTheKeysOffAShortScreen) {
  MachineUsage usage = Machine(3);
  usage.warnings.assign(12, "one of many");
  EXPECT_THAT(TopScreen(usage, TopOrder::kName).Draw(80, 12), HasSubstr("q quit"));
}

TEST(TopScreen, TakesAnySizeAndAnyKey) {
  TopScreen screen(Machine(30), TopOrder::kName);
  for (int byte = 0; byte < 256; ++byte) {
    screen.Type(std::string(1, static_cast<char>(byte)));
    screen.Draw(byte % 90 + 1, byte % 40 + 1);
  }
  EXPECT_TRUE(screen.Type("\x1b[1;5q"));
  EXPECT_FALSE(screen.Type("\x1bq"));
}

}  // namespace
}  // namespace torchtrace
