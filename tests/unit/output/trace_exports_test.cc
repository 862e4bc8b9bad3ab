// The timeline, and the formats that show it.
#include <rapidjson/document.h>

#include <map>

#include "output/chrome_trace.h"
#include "output/export_support.h"
#include "output/tensorboard.h"

namespace torchtrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr NameId kBackward{20};

std::string Chrome(std::vector<Record> records, const Query& query = {}) {
  const RecordSource source{std::move(records)};
  MemoryFile file;
  EXPECT_TRUE(WriteChromeTrace(SurveyCapture(query, source).value(), source, file.stream()).ok());
  return file.Finish();
}

using Folder = std::map<std::string, std::string>;

class FileInFolder final : public PendingFile {
 public:
  FileInFolder(Folder& folder, std::string name) : folder_(folder), name_(std::move(name)) {}
  ByteStream& stream() override { return file_.stream(); }
  absl::Status Keep() override {
    folder_[name_] = file_.Finish();
    return absl::OkStatus();
  }

 private:
  Folder& folder_;
  std::string name_;
  MemoryFile file_;
};

Folder Tensorboard(std::vector<Record> records, const CaptureInfo& info) {
  records.front() = info;
  const RecordSource source{std::move(records)};
  Folder folder;
  const auto make_file =
      [&](const std::string& name) -> absl::StatusOr<std::unique_ptr<PendingFile>> {
    return std::make_unique<FileInFolder>(folder, name);
  };
  const size_t count =
      WriteTensorboardTraces(SurveyCapture({}, source).value(), source, make_file).value();
  EXPECT_EQ(count, folder.size());
  return folder;
}

// The names of the events of a phase, from a trace that must be valid JSON in valid UTF-8.
std::vector<std::string> Names(const std::string& trace, std::string_view phase = "X") {
  rapidjson::Document json;
  json.Parse<rapidjson::kParseValidateEncodingFlag>(trace.c_str());
  if (json.HasParseError()) return {"not JSON"};
  std::vector<std::string> names;
  for (const auto& event : json.FindMember("traceEvents")->value.GetArray()) {
    const auto& name = event.FindMember("name")->value;
    if (event.FindMember("ph")->value.GetString() == phase)
      names.emplace_back(name.GetString(), name.GetStringLength());
  }
  return names;
}

// Each takes a microsecond and ends with aten::addmm.
void AddSteps(std::vector<Record>& events, Nanos count, ThreadId thread = kMain) {
  for (Nanos time = 0; time < count * 1000; time += 1000) {
    events.insert(events.end(), {Enter(time + 100, kEmpty, thread), Exit(time + 200, thread),
                                 Enter(time + 500, kAddmm, thread), Exit(time + 1000, thread)});
  }
}

Record EnterWithId(Nanos time, NameId name, uint64_t id) {
  return OpEnter{.time = time, .thread = kMain, .name = name, .id = id};
}

void AddBackward(std::vector<Record>& events, Nanos time, uint64_t forward_op) {
  events.insert(events.end(), {Name{kBackward, "AddmmBackward0"},
                               OpEnter{.time = time,
                                       .thread = kWorker,
                                       .name = kBackward,
                                       .kind = OpKind::kBackward,
                                       .forward_op = forward_op},
                               Exit(time + 10, kWorker)});
}

TEST(ChromeTrace, AnOpHasItsInputsAndItsPlaceInTheProgram) {
  const Inputs inputs{InputsId{1},
                      {{ArgumentKind::kTensor, 6, {2, 3}}, {}, {ArgumentKind::kUnreadable}}};
  const std::string trace = Chrome(
      RecordingWithStacks({inputs, ThreadName{kMain, "MainThread"}, EnterAt(1, kLabel, kInMain),
                           OpEnter{.time = 1234,
                                   .thread = kMain,
                                   .name = kLinear,
                                   .context = kInForward,
                                   .inputs = inputs.id},
                           EnterAt(2000, kEmpty, kInForward), Exit(2001), Exit(3239), Exit(5000)}));
  EXPECT_THAT(Names(trace), ElementsAre("aten::empty", "aten::linear", "my label"));
  EXPECT_THAT(
      trace,
      HasSubstr(R"("cat": "cpu_op", "name": "aten::linear", "pid": 100, "tid": 100, "ts": 1.234, )"
                R"("dur": 2.005, "args": {"External id": 2, "Input Dims": [[2, 3], [], []], )"
                R"("Input type": ["float", "", "?"], "User line": "/job/train.py:12:main", )"
                R"("Module": "encoder.linear1", )"
                R"("Call stack": "/lib/linear.py(30): forward;/job/train.py(12): main"})"));
  EXPECT_THAT(trace, HasSubstr(R"("Module": "encoder.linear1"}})"));
  EXPECT_THAT(trace, HasSubstr(R"("cat": "user_annotation", "name": "my label")"));
  EXPECT_THAT(trace, HasSubstr(R"j({"name": "thread 100 (MainThread)"})j"));
  EXPECT_THAT(trace, HasSubstr(R"({"name": "python train.py"})"));
}

TEST(ChromeTrace, NamesStayText) {
  const std::string name("\"}, \\\n\0", 7);
  EXPECT_THAT(Names(Chrome(RecordingOfCallNamed(name + "\xff"))),
              ElementsAre(name + "\xEF\xBF\xBD"));
}

TEST(ChromeTrace, ACallThatWasSeenInPartIsMarked) {
  EXPECT_THAT(Chrome(Recording({Enter(10, kAddmm)})), HasSubstr(R"("Partial": true)"));
}

TEST(ChromeTrace, WithNoCallNothingIsWritten) { EXPECT_EQ(Chrome(Recording({})), ""); }

TEST(ChromeTrace, StepsAreOnTheThreadThatMadeThem) {
  std::vector<Record> events;
  AddSteps(events, 3);
  const std::string trace =
      Chrome(Recording(events, kSecond), {.steps = StepRange{1, 2}, .step_on = "aten::addmm"});
  EXPECT_THAT(Names(trace), ElementsAre("aten::empty", "aten::addmm", "ProfilerStep#1"));
  EXPECT_THAT(trace, HasSubstr(R"(#1", "pid": 100, "tid": 100, "ts": 1.000, "dur": 1.001)"));
}

TEST(ChromeTrace, StepsKeepClearOfEachOtherAndHoldTheirMarkers) {
  std::vector<Record> events;
  for (const Nanos time : {0, 1000}) {
    events.insert(events.end(),
                  {OpEnter{.time = time, .thread = kMain, .name = kAddmm, .starts_module = kLinear},
                   Exit(time + 500)});
  }
  const std::string by_start = Chrome(Recording(events, kSecond));
  EXPECT_THAT(by_start, HasSubstr(R"(#0", "pid": 100, "tid": 100, "ts": 0.000, "dur": 0.999)"));
  EXPECT_THAT(by_start, HasSubstr(R"(#1", "pid": 100, "tid": 100, "ts": 1.000, "dur": 0.501)"));
  const std::string by_end = Chrome(Recording(events, kSecond), {.step_on = "aten::addmm"});
  EXPECT_THAT(by_end, HasSubstr(R"(#0", "pid": 100, "tid": 100, "ts": 0.000, "dur": 0.501)"));
  EXPECT_THAT(by_end, HasSubstr(R"(#1", "pid": 100, "tid": 100, "ts": 0.502, "dur": 0.999)"));
}

TEST(ChromeTrace, StepsThatWouldNotNestGetATrackOfTheirOwn) {
  std::vector<Record> events;
  for (const Nanos time : {0, 1000, 2000}) {
    events.insert(events.end(), {Enter(time, kLinear), Enter(time + 100, kAddmm), Exit(time + 500),
                                 Exit(time + 600)});
  }
  const std::string trace = Chrome(Recording(events, kSecond), {.step_on = "aten::addmm"});
  EXPECT_THAT(trace, HasSubstr(R"(#1", "pid": 100, "tid": 4194404,)"));
  EXPECT_THAT(trace, HasSubstr(R"("tid": 4194404, "ts": 0, "args": {"name": "steps"})"));
}

TEST(ChromeTrace, AJobsOwnStepsAreNotMarkedTwice) {
  const std::string trace =
      Chrome(RecordingOfCallNamed("ProfilerStep#7"), {.step_on = "ProfilerStep#7"});
  EXPECT_THAT(Names(trace), ElementsAre("ProfilerStep#7"));
}

TEST(ChromeTrace, AFlowLeadsFromForwardToBackward) {
  // The second op merges into the first, whose slice then stands for both.
  for (const uint64_t forward_op : {1, 2}) {
    std::vector<Record> events = {EnterWithId(10, kAddmm, 1), EnterWithId(20, kAddmm, 2), Exit(30),
                                  Exit(40)};
    AddBackward(events, 500, forward_op);
    const std::string trace = Chrome(Recording(events));
    EXPECT_THAT(trace, HasSubstr(R"({"ph": "s", "cat": "fwdbwd", "name": "fwdbwd", "id": 2, )"
                                 R"("pid": 100, "tid": 100, "ts": 0.010})"));
    EXPECT_THAT(trace, HasSubstr(R"({"ph": "f", "bp": "e", "cat": "fwdbwd", "name": "fwdbwd", )"
                                 R"("id": 2, "pid": 100, "tid": 101, "ts": 0.500})"));
  }
}

TEST(ChromeTrace, NoFlowStartsOutsideTheScope) {
  std::vector<Record> events = {EnterWithId(10, kAddmm, 1), Exit(40)};
  AddBackward(events, 500, 1);
  EXPECT_THAT(Chrome(Recording(events), {.label = "AddmmBackward0"}), Not(HasSubstr("fwdbwd")));
}

TEST(Timeline, RemembersOnlyTheLatestForwardCalls) {
  std::vector<bool> linked;
  Timeline timeline(
      {},
      [&](const TimelineCall& entry) {
        if (entry.call.enter.kind == OpKind::kBackward) linked.push_back(entry.forward.has_value());
      },
      nullptr);
  std::vector<Record> events;
  const Nanos count = 2 * kRememberedCalls + 1;
  for (Nanos id = 1; id <= count; ++id)
    events.insert(events.end(), {EnterWithId(id, kAddmm, id), Exit(id)});
  AddBackward(events, count, 1);
  AddBackward(events, count + 10, count - kRememberedCalls);
  for (const Record& record : Recording(events, kSecond)) timeline.Consume(record);
  EXPECT_THAT(linked, ElementsAre(false, true));
}

TEST(Tensorboard, WithNoStepsThereIsOneTraceWithASafeName) {
  const Folder folder =
      Tensorboard(RecordingOfCallNamed("op"), {.wall_clock = 77, .host = "../a.b"});
  ASSERT_EQ(folder.size(), 1U);
  EXPECT_THAT(Names(folder.at("___a_b_100.77.pt.trace.json.gz")), ElementsAre("op"));
}

TEST(Tensorboard, EachOfManyCyclesHasATraceWithItsOwnCallsAndSteps) {
  constexpr Nanos kCycles = kMaxOpenTraces + 3;
  std::vector<Record> events;
  AddSteps(events, 1 + kCycles);
  const Folder folder = Tensorboard(
      Recording(events, kSecond),
      {.host = "h", .schedule = {.skip_first = 1, .active = 1}, .step_on = "aten::addmm"});
  ASSERT_EQ(folder.size(), static_cast<size_t>(kCycles));
  for (Nanos step = 1; step <= kCycles; ++step) {
    EXPECT_THAT(Names(folder.at("h_100." + std::to_string(step * 1000) + ".pt.trace.json.gz")),
                ElementsAre("aten::empty", "aten::addmm", "ProfilerStep#" + std::to_string(step)));
  }
}

TEST(Tensorboard, NoFlowCrossesFromOneTraceToAnother) {
  std::vector<Record> events = {EnterWithId(0, kLinear, 1), Exit(50)};
  AddSteps(events, 2);
  AddBackward(events, 1300, 1);
  const Folder folder = Tensorboard(Recording(events, kSecond),
                                    {.schedule = {.active = 1}, .step_on = "aten::addmm"});
  ASSERT_EQ(folder.size(), 2U);
  for (const auto& [name, trace] : folder) EXPECT_THAT(trace, Not(HasSubstr("fwdbwd")));
}

TEST(Tensorboard, EachRankHasATraceAndHelpersGoWithTheLead) {
  constexpr ThreadId kRank{ProcessId{2}, 200};
  constexpr ThreadId kHelper{ProcessId{3}, 300};
  std::vector<Record> events;
  for (const ThreadId thread : {kRank, kHelper}) {
    events.insert(events.end(), {ProcessStart{0, thread.process, thread.tid, "python"},
                                 SourceChange{0, thread.process, Source::kOps, true}});
  }
  AddSteps(events, 1);
  AddSteps(events, 1, kRank);
  events.insert(events.end(), {Enter(300, kLinear, kHelper), Exit(400, kHelper)});
  const Folder folder =
      Tensorboard(Recording(events, kSecond), {.host = "h", .step_on = "aten::addmm"});
  ASSERT_EQ(folder.size(), 2U);
  const std::string& lead = folder.at("h_100.100.pt.trace.json.gz");
  const std::string& other = folder.at("h_200.100.pt.trace.json.gz");
  EXPECT_THAT(Names(lead),
              ElementsAre("aten::empty", "aten::addmm", "aten::linear", "ProfilerStep#0"));
  EXPECT_THAT(Names(other), ElementsAre("aten::empty", "aten::addmm", "ProfilerStep#0"));
  EXPECT_THAT(lead, HasSubstr(R"({"rank": 0, "world_size": 2})"));
  EXPECT_THAT(other, HasSubstr(R"({"rank": 1, "world_size": 2})"));
}

}  // namespace
}  // namespace torchtrace
