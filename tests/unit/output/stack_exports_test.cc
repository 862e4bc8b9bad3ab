// The call tree, and the formats that show it or the report's rows.
#include <fcntl.h>
#include <fmt/format.h>
#include <zlib.h>

#include <map>
#include <protozero/pbf_reader.hpp>
#include <random>

#include "absl/strings/str_split.h"
#include "output/export_support.h"
#include "output/flame_graph.h"
#include "output/folded.h"
#include "output/pprof.h"
#include "output/report_csv.h"

namespace torchtrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

std::vector<Record> LabelledLinear() {
  return RecordingWithStacks({EnterAt(0, kLabel, kInMain), EnterAt(1000, kLinear, kInForward),
                              EnterAt(3000, kAddmm, kInForward), TensorAlloc{4000, kMain, 1, 64},
                              Exit(8000), Exit(9000), Exit(10'000)});
}

std::string Folded(const CallTree& tree, Metric metric = Metric::kCpu) {
  MemoryFile file;
  WriteFolded(tree, metric, file.stream());
  return file.Finish();
}

std::string FlameGraph(const std::vector<Record>& records) {
  MemoryFile file;
  WriteFlameGraph(TreeOf(records), Metric::kCpu, "a <job>", file.stream());
  return file.Finish();
}

std::string Csv(const std::vector<Record>& records, Grouping grouping = {}) {
  ReportBuilder builder(grouping);
  for (const Record& record : records) builder.Consume(record);
  MemoryFile file;
  WriteReportCsv(builder.Build(), {}, file.stream());
  return file.Finish();
}

size_t CountOf(const std::string& text, const std::string& part) {
  return std::vector<std::string>(absl::StrSplit(text, part)).size() - 1;
}

TEST(Folded, StacksRunFromPythonThroughLabelsToOps) {
  const CallTree tree = TreeOf(LabelledLinear());
  const std::string linear =
      "/job/train.py:12:main;/lib/linear.py:30:forward;my label;aten::linear";
  EXPECT_EQ(Folded(tree),
            linear + " 3\n" + linear + ";aten::addmm 5\n" + "/job/train.py:12:main;my label 2\n");
  EXPECT_EQ(Folded(tree, Metric::kAllocated), linear + ";aten::addmm 64\n");
}

TEST(Folded, AnOpThatMergedIntoItsNamesakeIsOneFrame) {
  const CallTree tree = TreeOf(Recording({Enter(0, kLinear), Enter(1000, kLinear),
                                          Enter(2000, kAddmm), Exit(5000), Exit(6000), Exit(7000)},
                                         kSecond));
  EXPECT_EQ(Folded(tree), "aten::linear 4\naten::linear;aten::addmm 3\n");
  EXPECT_EQ(tree.nodes[1].calls, 1U);
}

TEST(Folded, ShortCallsAddUpBeforeTheyAreRounded) {
  std::vector<Record> events;
  for (uint32_t i = 0; i < 1000; ++i) {
    const NameId name{100 + i % 500};  // 800 ns each, which alone would round to 1.
    events.insert(events.end(), {Name{name, fmt::format("op{}", i % 500)}, Enter(i * 1000, name),
                                 Exit(i * 1000 + 400)});
  }
  const std::string text = Folded(TreeOf(Recording(events, kSecond)));
  EXPECT_EQ(CountOf(text, " 1\n"), 400U);
  EXPECT_EQ(CountOf(text, "\n"), 400U);
}

TEST(Folded, ANameCannotAddAFrameOrALine) {
  EXPECT_EQ(Folded(TreeOf(RecordingOfCallNamed("a;b 9\nc\xff"))),
            "a\\x3bb 9\\x0ac\xEF\xBF\xBD 5\n");
  EXPECT_EQ(Folded(TreeOf(RecordingOfCallNamed(""))), "[unnamed] 5\n");
}

TEST(CallTree, HoldsWhatTheRowsDoAndCountsTheRestApart) {
  const std::vector<Record> records =
      Recording({TensorAlloc{1, kMain, 1, 7}, Enter(10, kLinear), TensorAlloc{11, kMain, 2, 5},
                 OpEnter{.time = 20, .thread = kMain, .name = kAddmm, .weight = 3},
                 TensorAlloc{21, kMain, 3, 100}, Exit(50)});
  const CallTree tree = TreeOf(records);
  const Report report = ReportOf(records);
  EXPECT_EQ(tree.root().total, (Usage{.time = 90, .allocated_bytes = 300}));
  EXPECT_EQ(tree.root().total, RowOf(report.ops, "aten::addmm").self);
  EXPECT_EQ(tree.in_partial_calls, RowOf(report.partial_ops, "aten::linear").self);
  EXPECT_EQ(tree.partial_calls, 1U);
  EXPECT_EQ(tree.outside_ops.allocated_bytes, 7U);
  EXPECT_TRUE(tree.estimated);
}

TEST(CallTree, KeepsToTheLabel) {
  const std::vector<Record> records =
      RecordingWithStacks({Enter(0, kEmpty), Exit(1000), Enter(1000, kLabel), Enter(2000, kAddmm),
                           Exit(4000), Exit(4000)});
  EXPECT_EQ(Folded(TreeOf(records, {.label = "my label"})), "my label 1\nmy label;aten::addmm 2\n");
}

TEST(FlameGraph, ChildrenLieSideBySideInTheirParent) {
  const std::string svg = FlameGraph(LabelledLinear());
  EXPECT_THAT(svg, HasSubstr(R"(class="user" data-start="0" data-size="10000" data-depth="1")"));
  EXPECT_THAT(svg, HasSubstr(R"(class="library" data-start="0" data-size="8000" data-depth="2")"));
  EXPECT_THAT(svg, HasSubstr(R"(class="label" data-start="8000" data-size="2000" data-depth="2")"));
  EXPECT_THAT(svg, HasSubstr("aten::addmm&#10;5.000us (50.00%), self 5.000us, 1 call<"));
}

TEST(FlameGraph, NamesStayText) {
  const std::string svg = FlameGraph(RecordingOfCallNamed("]]></script>&\x01\xEF\xBF\xBF"));
  EXPECT_THAT(svg, HasSubstr("<title>]]&gt;&lt;/script&gt;&amp;\\x01\\uffff&#10;"));
  EXPECT_THAT(svg, HasSubstr("a &lt;job&gt;"));
  EXPECT_EQ(CountOf(svg, "</script>"), 1U);
}

TEST(FlameGraph, AHugeGraphKeepsItsWidestFramesAndSaysSo) {
  std::vector<Record> events;
  Nanos time = 0;
  for (uint32_t i = 0; i < kMaxFlameFrames + 10; ++i) {
    const NameId name{100 + i};
    events.insert(events.end(), {Name{name, fmt::format("op{}.", i)}, Enter(time, name)});
    events.push_back(Exit(time += i + 1));
  }
  const std::string svg = FlameGraph(Recording(events, time));
  EXPECT_EQ(CountOf(svg, "<g "), kMaxFlameFrames);
  EXPECT_EQ(CountOf(svg, "<title>op10."), 0U);
  EXPECT_EQ(CountOf(svg, "<title>op11."), 1U);
  EXPECT_EQ(CountOf(svg, "Only the widest 20,000 of 20,011 frames"), 1U);
}

TEST(Pprof, SamplesAreLeafFirstWithCallsAndTheMetric) {
  MemoryFile file;
  const CallTree tree = TreeOf(LabelledLinear());
  WritePprof(tree, Metric::kAllocated, {}, file.stream());
  const std::string bytes = file.Finish();

  std::vector<std::string> strings;
  std::map<std::string, std::vector<int64_t>> values_by_leaf;
  for (protozero::pbf_reader profile(bytes); profile.next();) {
    if (profile.tag() == 6) {
      strings.push_back(profile.get_string());
    } else if (profile.tag() == 2) {
      protozero::pbf_reader sample = profile.get_message();
      ASSERT_TRUE(sample.next(1));
      const uint64_t leaf = sample.get_packed_uint64().front();
      ASSERT_TRUE(sample.next(2));
      const auto values = sample.get_packed_int64();
      values_by_leaf[tree.frames.at(leaf).name].assign(values.begin(), values.end());
    } else {
      profile.skip();
    }
  }
  EXPECT_EQ(strings.at(0), "");
  EXPECT_THAT(strings,
              testing::IsSupersetOf({"alloc_space", "linear.py:forward", "/job/train.py"}));
  EXPECT_THAT(values_by_leaf, ElementsAre(Pair("aten::addmm", ElementsAre(1, 64)),
                                          Pair("aten::linear", ElementsAre(1, 0)),
                                          Pair("my label", ElementsAre(1, 0))));
}

TEST(Csv, HasTheRowsWithTheirGrouping) {
  const std::vector<std::string> lines =
      absl::StrSplit(Csv(LabelledLinear(), {.stack_depth = 2, .module = true}), '\n');
  ASSERT_EQ(lines.size(), 5U);
  EXPECT_THAT(lines[0], testing::EndsWith(",flops_per_second,location,stack,module"));
  EXPECT_EQ(lines[1], R"("aten::addmm",1,5000,5000,64,64,0,0,0,0,0,"/job/train.py:12",)"
                      R"("/lib/linear.py:30:forward;/job/train.py:12:main","encoder.linear1")");
}

TEST(Csv, NamesStayText) {
  EXPECT_THAT(Csv(RecordingOfCallNamed("a\",b\n")), HasSubstr("\n\"a\"\",b\\x0a\",1,"));
  for (const std::string formula : {"=1+1", "+1", "-1", "@SUM(A1)", "  =1"})
    EXPECT_THAT(Csv(RecordingOfCallNamed(formula)), HasSubstr("\n\"'" + formula + "\",1,"));
  EXPECT_THAT(Csv(RecordingOfCallNamed("a=b")), Not(HasSubstr("'")));
}

TEST(ByteStream, GzipsMoreThanItsBufferHolds) {
  std::string noise(300'000, '\0');
  std::generate(noise.begin(), noise.end(), std::minstd_rand());
  MemoryFile file(Compression::kGzip);
  file.stream().Write(noise);
  std::string packed = file.Finish();

  std::string unpacked(noise.size(), '\0');
  z_stream stream{.next_in = reinterpret_cast<Bytef*>(packed.data()),
                  .avail_in = static_cast<uInt>(packed.size()),
                  .next_out = reinterpret_cast<Bytef*>(unpacked.data()),
                  .avail_out = static_cast<uInt>(unpacked.size())};
  inflateInit2(&stream, MAX_WBITS + 16);
  EXPECT_EQ(inflate(&stream, Z_FINISH), Z_STREAM_END);
  inflateEnd(&stream);
  EXPECT_TRUE(unpacked == noise);
}

TEST(ByteStream, TellsOfAFullDisk) {
  const UniqueFd full(open("/dev/full", O_WRONLY));
  ByteStream stream(full.get(), Compression::kNone);
  stream.Write(std::string(100'000, 'x'));
  EXPECT_THAT(CauseOf(stream.Finish()), HasSubstr("No space left"));
}

}  // namespace
}  // namespace torchtrace
