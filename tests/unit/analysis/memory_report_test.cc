#include "analysis/memory_report.h"

#include "analysis/growth.h"
#include "analysis/moment_sample.h"
#include "support.h"

namespace torchtrace {
namespace {

constexpr NameId kStep{10};

MemoryReport MemoryOf(std::vector<Record> events, Nanos end = 1000) {
  events.insert(events.begin(), {Name{kStep, "Optimizer.step#SGD.step"},
                                 SourceChange{0, kProcess, Source::kTensorAllocations, true}});
  const RecordSource source{Recording(events, end)};
  return *BuildMemoryReport(source.Surveyed(), source);
}

Record Alloc(Nanos time, uint64_t bytes) { return TensorAlloc{time, kMain, bytes * 1000, bytes}; }
Record Free(Nanos time, uint64_t bytes) { return TensorFree{time, kMain, bytes * 1000, bytes}; }
Record Begin(Nanos time, OpKind kind, NameId name = kLinear) {
  return OpEnter{.time = time, .thread = kMain, .name = name, .kind = kind};
}

TEST(MemoryReport, BirthAndDeathGiveTheCategory) {
  const MemoryReport report = MemoryOf(
      {Storage{.thread = {kProcess}, .address = 5, .bytes = 1, .facts = {Category::kParameter}},
       Census{0, kProcess, 1},
       // A batch, and an op that makes a node for its result.
       Enter(1, kEmpty), Alloc(1, 2), Exit(1), Enter(2, kAddmm), Alloc(2, 4), Alloc(2, 8),
       Free(2, 8), NodeMade{kMain}, Exit(2),
       // Two backward nodes.
       Begin(3, OpKind::kBackward), Begin(3, OpKind::kNode, kAddmm), Alloc(3, 16), Alloc(3, 32),
       Exit(3), Exit(3), Begin(4, OpKind::kBackward), Free(4, 32), Free(4, 4), Exit(4),
       Begin(5, OpKind::kLabel, kStep), Alloc(5, 64), Alloc(5, 128), Free(5, 128), Exit(5),
       Free(6, 16)});
  CategoryBytes most;
  for (const TimelinePoint& point : report.devices.at(0).timeline) {
    EXPECT_EQ(point.bytes.total(), point.moment.bytes);
    for (const Category category : kCategories)
      most[category] = std::max(most[category], point.bytes[category]);
  }
  std::vector<uint64_t> bytes;
  bytes.reserve(kCategories.size());
  for (const Category category : kCategories) bytes.push_back(most[category]);
  EXPECT_THAT(bytes, testing::ElementsAre(1, 16, 64, 4, 2, 128, 32, 0));
  EXPECT_EQ(report.devices[0].peak().moment.bytes, 1U + 2 + 16 + 64 + 128);
  EXPECT_FALSE(report.devices[0].peak_is_lower_bound);
}

TEST(MemoryReport, AGradientIsToldByItsSizeWhereTheWindowEndsInBackward) {
  const ThreadId recorder{kProcess, 0};
  const MemoryReport report = MemoryOf(
      {Storage{.thread = recorder, .address = 5, .bytes = 16, .facts = {Category::kParameter}},
       Census{0, kProcess, 1}, Begin(3, OpKind::kBackward), Alloc(3, 16), Alloc(3, 32),
       SourceChange{4, kProcess, Source::kTensorAllocations, false},
       StorageGone{4, recorder, 16'000}, StorageGone{4, recorder, 32'000}});
  const CategoryBytes& peak = report.devices.at(0).peak().bytes;
  EXPECT_EQ(peak[Category::kGradient], 16);
  EXPECT_EQ(peak[Category::kAutogradDetail], 32);
}

TEST(MemoryReport, AfterALossTheTotalIsALowerBoundUntilAWholeCensus) {
  const Storage old{.time = 50, .thread = {kProcess}, .address = 7000, .bytes = 7};
  const MemoryReport report =
      MemoryOf({Census{0, kProcess, 0}, Alloc(1, 500), Loss{10, 1, 3}, Alloc(20, 3), Free(21, 3),
                old, Census{50, kProcess, 2}, old, Census{60, kProcess, 1}});
  std::vector<std::pair<uint64_t, bool>> totals;
  for (const TimelinePoint& point : report.devices.at(0).timeline)
    totals.emplace_back(point.moment.bytes, point.moment.exact);
  const decltype(totals) expected = {{0, true},  {500, true}, {3, false}, {0, false},
                                     {7, false}, {7, true},   {7, true}};
  EXPECT_EQ(totals, expected);
  EXPECT_TRUE(report.devices[0].peak_is_lower_bound);
}

TEST(MemoryReport, AKillOutranksTheGrowthThatCausedIt) {
  std::vector<Record> events;
  for (Nanos second = 0; second < 10; ++second) {
    HostMemory sample{second * kSecond, kProcess};
    sample.breakdown.rss[Part::kPython] = second * 5'000'000;
    sample.breakdown.rss[Part::kFreedHeap] = second % 2 * 9'000'000;
    events.emplace_back(sample);
  }
  events.emplace_back(OutOfMemory{10 * kSecond, kProcess, {"/job", 1 << 30}});
  const std::vector<Finding> findings = MemoryOf(events, 10 * kSecond).findings;
  ASSERT_EQ(findings.size(), 2U);
  EXPECT_THAT(findings[0].summary, testing::HasSubstr("/job reached its limit of 1.00 GiB"));
  EXPECT_EQ(findings[1].kind, "python_growth");
  EXPECT_DOUBLE_EQ(findings[1].bytes_per_second, 5e6);
}

TEST(MemoryReport, WithNoCensusTheBreakdownStillShowsTensorsPilingUpAndTheirHoles) {
  std::vector<Record> events;
  for (Nanos second = 0; second < 10; ++second) {
    HostMemory sample{second * kSecond, kProcess};
    sample.breakdown.rss[Part::kTensors] = second * 9'000'000;
    sample.breakdown.rss[Part::kFreedHeap] = second * 2'000'000;
    events.emplace_back(sample);
  }
  const std::vector<Finding> findings = MemoryOf(events, 10 * kSecond).findings;
  ASSERT_EQ(findings.size(), 1U);
  EXPECT_EQ(findings[0].kind, "tensor_growth");
  EXPECT_THAT(findings[0].evidence.back(), testing::HasSubstr("holes"));
}

// 0 if it is no growth.
double RateOf(const std::vector<double>& each_second) {
  std::vector<Level> levels;
  levels.reserve(each_second.size());
  for (const double bytes : each_second)
    levels.push_back({static_cast<Nanos>(levels.size()) * kSecond, bytes});
  return SteadyGrowth(levels).value_or(Growth{0, 1}).per_second();
}

TEST(SteadyGrowth, TellsALeakFromWarmingUpAndFromOneJump) {
  EXPECT_EQ(RateOf({0, 2, 4, 6, 8, 10, 12}), 2);
  EXPECT_EQ(RateOf({0, 90, 92, 94, 96, 98, 100}), 2);
  EXPECT_EQ(RateOf({0, 0, 0, 0, 2, 4, 6}), 2);
  EXPECT_EQ(RateOf({0, 30, 60, 90, 90, 90, 90}), 0);
  EXPECT_EQ(RateOf({0, 0, 0, 0, 0, 90, 90}), 0);
  EXPECT_EQ(RateOf({0, 2, 4}), 0);
  EXPECT_EQ(RateOf({0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1e8, 2e8, 3e8}), 1e8);
  EXPECT_EQ(RateOf({0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1e6, 2e6, 3e6}), 0);
}

TEST(MomentSample, KeepsTheExtremesAndTheLongestOfManyMoments) {
  MomentSample sample(10);
  for (Tick tick = 1; tick <= 100'000; ++tick) {
    const uint64_t bytes = tick == 777 ? 9000 : (tick == 55'555 ? 1 : 1000 + tick % 7);
    sample.Add({tick, static_cast<Nanos>(tick) + (tick > 88'888 ? kSecond : 0), bytes, true});
  }
  std::vector<Tick> ticks;
  for (const Moment& moment : sample.Moments()) ticks.push_back(moment.tick);
  EXPECT_LE(ticks.size(), 63U);
  EXPECT_THAT(ticks, testing::IsSupersetOf({1, 777, 55'555, 88'888, 100'000}));
}

}  // namespace
}  // namespace torchtrace
