#include <filesystem>
#include <fstream>
#include <random>

#include "cli/agent_session.h"
#include "cli/arguments.h"
#include "cli/capture_file.h"
#include "support.h"

namespace torchtrace {
namespace {

class FlightRecorderTest : public testing::Test {
 protected:
  static constexpr uint64_t kDisk = 4 * kSmallestRing;

  ~FlightRecorderTest() override { std::filesystem::remove_all(folder_); }

  std::unique_ptr<FlightRecorder> Begun() {
    std::unique_ptr<FlightRecorder> flight =
        FlightRecorder::Open(folder_, kSmallestRing, kDisk).value();
    EXPECT_TRUE(flight->Begin().ok());
    return flight;
  }

  // Enough for the ring to come round.
  void Fill(RecordSink& sink) {
    if (now_ == 0) sink.Consume(CaptureInfo{});
    if (now_ == 0) sink.Consume(ProcessStart{0, kProcess, 100});
    for (int i = 0; i < 100'000; ++i) sink.Consume(TensorFree{++now_, kMain, random_(), random_()});
  }

  std::vector<std::string> Reasons() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder_))
      names.insert(entry.path().stem());
    std::vector<std::string> reasons;
    reasons.reserve(names.size());
    for (const std::string& name : names) reasons.push_back(name.substr(name.find('Z') + 1));
    return reasons;
  }

  std::string folder_ = testing::TempDir() + "torchtrace-flight-" + std::to_string(getpid());
  Nanos now_ = 0;
  std::mt19937_64 random_;
};

TEST_F(FlightRecorderTest, ACopyEndsWithTheLatestRecordAndTheRingGoesOn) {
  const auto flight = Begun();
  for (int round = 0; round < 2; ++round) {
    Fill(*flight);
    RecordList read;
    ASSERT_TRUE(CaptureFile::Open(flight->SaveCopy("signal").value())->Read(read).ok());
    EXPECT_EQ(read.All<TensorFree>().back().time, now_);
    EXPECT_THAT(read.All<CaptureEnd>(), testing::ElementsAre(CaptureEnd{now_}));
    EXPECT_EQ(read.All<FileGap>().size(), 1);  // Its beginning.
  }
}

TEST_F(FlightRecorderTest, KeepsToTheDiskLimitAndDeletesOnlyItsOwnOldest) {
  const auto flight = Begun();
  std::ofstream(folder_ + "/flight-of-mine.ttrace") << "kept";
  for (const char* reason : {"a", "b", "c", "d", "e", "f", "renewal", "g"}) {
    Fill(*flight);
    ASSERT_TRUE(flight->SaveCopy(reason).ok());
    uint64_t bytes = 0;
    for (const auto& entry : std::filesystem::directory_iterator(folder_))
      bytes += entry.file_size();
    EXPECT_LE(bytes, kDisk);
  }
  EXPECT_THAT(Reasons(), testing::IsSupersetOf({"-f", "-g", "flight", "flight-of-mine"}));
  EXPECT_THAT(Reasons(), testing::Each(testing::AllOf(testing::Ne("-a"), testing::Ne("-renewal"))));
}

TEST_F(FlightRecorderTest, KeepsWhatAnAgentThatDiedLeft) {
  Fill(*Begun());
  const auto flight = Begun();
  EXPECT_THAT(Reasons(), testing::UnorderedElementsAre("-unfinished", "flight"));
}

TEST_F(FlightRecorderTest, KillsInQuickSuccessionShareASave) {
  const auto flight = Begun();
  AgentState state;
  AgentSession session(state, *flight, "");
  session.Consume(CaptureInfo{});
  for (Nanos second = 0; second <= 10; ++second) {
    if (second < 3) session.Consume(OutOfMemory{second * kSecond, kProcess});
    ASSERT_TRUE(session.OnProgress({.time = second * kSecond}).ok());
  }
  EXPECT_EQ(state.figures.oom_kills, 3);
  EXPECT_EQ(state.figures.saved_captures, 2);
}

TEST_F(FlightRecorderTest, ARecordingIsRenewedWhenItsIdsRunOutButNotAtOnce) {
  const auto flight = Begun();
  AgentState state;
  AgentSession session(state, *flight, "");
  const auto is_worn = [&](Nanos minutes, double used_ids) {
    EXPECT_TRUE(session.OnProgress({.elapsed = minutes * 60 * kSecond, .used_ids = used_ids}).ok());
    return session.HasEnough();
  };
  EXPECT_FALSE(is_worn(1, 1));
  EXPECT_FALSE(is_worn(100, 0.6));
  EXPECT_FALSE(is_worn(10'000, 0.1));
  EXPECT_TRUE(is_worn(400, 0.6));
  EXPECT_TRUE(is_worn(11, 0.95));
  EXPECT_TRUE(session.Conclude());
}

TEST(ServeArgumentsTest, ListensOnLoopbackUnlessToldOtherwise) {
  const auto address = [](std::vector<std::string> arguments) -> std::string {
    arguments.insert(arguments.begin(), "serve");
    const absl::StatusOr<Command> command = ParseArguments(arguments);
    if (!command.ok()) return "refused";
    const ListenAddress& listen = std::get<ServeCommand>(*command).listen;
    return listen.host + " " + std::to_string(listen.port);
  };
  EXPECT_EQ(address({}), "127.0.0.1 9753");
  for (const char* text : {"80", ":80", "localhost:80"})
    EXPECT_EQ(address({"--listen", text}), "127.0.0.1 80");
  EXPECT_EQ(address({"--listen", "0.0.0.0:1"}), "0.0.0.0 1");
  EXPECT_EQ(address({"--listen", "[::1]:1"}), "::1 1");
  for (const char* text : {"", "::1", "0.0.0.0", "example:1", "65536", "http://127.0.0.1:1"})
    EXPECT_EQ(address({"--listen", text}), "refused") << text;
  EXPECT_EQ(address({"--max-disk", "100M"}), "refused");
}

}  // namespace
}  // namespace torchtrace
