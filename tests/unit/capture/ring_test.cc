#include <sys/mman.h>
#include <unistd.h>

#include <random>

#include "base/file.h"
#include "capture/reader.h"
#include "capture/writer.h"
#include "support.h"

namespace torchtrace {
namespace {

RecordList ReadBack(const UniqueFd& file) {
  RecordList read;
  lseek(file.get(), 0, SEEK_SET);
  EXPECT_TRUE(ReadCapture(file.get(), read).ok());
  return read;
}

TEST(Ring, AlwaysHoldsTheLatestRecordsInOrderAndTheWholeTrend) {
  constexpr uint64_t kRingBytes = 20'000;
  const UniqueFd file(memfd_create("capture", 0));
  CaptureWriter writer(file.get(), {.ring_bytes = kRingBytes});
  writer.Consume(CaptureInfo{});
  writer.Consume(ProcessStart{0, kProcess, 100});
  std::mt19937_64 random(1);
  for (Nanos second = 1; second <= 150; ++second) {
    const Nanos time = second * kSecond;
    writer.Consume(HostMemory{time, kProcess});
    for (uint64_t count = random() % 200 + 1; count > 0; --count)
      writer.Consume(TensorAlloc{time, kMain, random(), 1});
    writer.AdvanceTo(time);
    ASSERT_LE(static_cast<uint64_t>(lseek(file.get(), 0, SEEK_CUR)), kRingBytes);
    const UniqueFd reading = *OpenForReading("/proc/self/fd/" + std::to_string(file.get()));
    const RecordList read = ReadBack(reading);
    const std::vector<TensorAlloc> allocs = read.All<TensorAlloc>();
    ASSERT_EQ(allocs.back().time, time);
    for (size_t i = 1; i < allocs.size(); ++i)
      ASSERT_THAT(allocs[i].time - allocs[i - 1].time, testing::AnyOf(0, kSecond));
    ASSERT_EQ(read.All<HostMemory>().front().time, kSecond);
    if (second == 150) {
      EXPECT_GT(allocs.size(), 800U);
    }
  }
  EXPECT_LE(writer.file_size(), kRingBytes);
}

TEST(MemoryRecords, ComeBackAsTheyWereWritten) {
  HostMemory host{
      7, kProcess, {.inherited_bytes = 1, .nodes = 2, .allocator = "jemalloc"}, {"/a", 3, 4}};
  host.breakdown.pss[Part::kStacks] = 5;
  host.breakdown.rss[Part::kUnexplained] = 6;
  host.stacks = {{StackId{1}, 2, StackShare::kCopiedOnWrite, 1 << 20}};
  const std::vector<Record> records = {
      CaptureInfo{},
      StackFrame{.id = StackId{1}, .kind = FrameKind::kNative},
      host,
      Storage{8,
              kMain,
              9,
              10,
              {},
              true,
              Origin::kShared,
              {Category::kGradient, "a.grad", "a", 6, {{2, 3}}, 4}},
      Storage{.time = 8, .thread = kMain, .facts = {.shape = std::vector<int64_t>()}},
      StorageGone{9, kMain, 9},
      Census{9, kProcess, 2},
      NodeMade{kWorker},
      HeapUsage{10, kProcess, 1, 2, 3, 4, 5, true, host.stacks},
      OutOfMemory{11, kProcess, {"/a", 3, 4}, host.stacks},
      CaptureEnd{12}};
  const UniqueFd file(memfd_create("capture", 0));
  CaptureWriter writer(file.get());
  for (const Record& record : records) writer.Consume(record);
  EXPECT_EQ(ReadBack(file).records, records);
}

}  // namespace
}  // namespace torchtrace
