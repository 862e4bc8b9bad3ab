// The records are those that this version of CUPTI writes, and its own library walks them.
#include "cupti_shim/decoder.h"

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "tests/shim/real_cupti.h"

namespace torchtrace::shim {
namespace {

using testing::ElementsAre;

#if CUPTI_API_VERSION >= 130000
using NativeKernel = CUpti_ActivityKernel10;
using NativeCopy = CUpti_ActivityMemcpy6;
using NativeSync = CUpti_ActivitySynchronization2;
#else
using NativeKernel = CUpti_ActivityKernel9;
using NativeCopy = CUpti_ActivityMemcpy5;
using NativeSync = CUpti_ActivitySynchronization;
#endif

// Every field that the test does not set is noise, so reading a wrong one shows.
template <typename Record>
Record MakeRecord(CUpti_ActivityKind kind, uint32_t correlation = 77) {
  Record record;
  memset(&record, 0xee, sizeof(record));
  record.kind = kind;
  record.start = 1'800'000'000'000'000'001;
  record.end = 1'800'000'000'000'000'502;
  record.correlationId = correlation;
  if constexpr (requires { record.streamId; }) {
    record.contextId = 2;
    record.streamId = 7;
  }
  if constexpr (requires { record.deviceId; }) {
    record.deviceId = 3;
    record.graphId = 11;
  }
  return record;
}

NativeKernel MakeKernel(const char* name, uint32_t correlation = 77) {
  auto kernel = MakeRecord<NativeKernel>(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, correlation);
  kernel.name = name;
  return kernel;
}

void ExpectCommonFields(const wire::Work& work, wire::WorkKind kind) {
  const bool on_device = kind != wire::WorkKind::kSync;
  EXPECT_EQ(work.kind, kind);
  EXPECT_EQ(work.start, 1'800'000'000'000'000'001u);
  EXPECT_EQ(work.end, 1'800'000'000'000'000'502u);
  EXPECT_THAT((std::vector{work.correlation, work.context, work.stream, work.device, work.graph}),
              ElementsAre(77, 2, 7, on_device ? 3 : 0, on_device ? 11 : 0));
}

class DecoderTest : public RealCuptiTest {
 protected:
  template <typename Record>
  void Add(const Record& record) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(&record);
    buffer_.insert(buffer_.end(), bytes, bytes + sizeof(record));
  }

  Received Deliver() {
    EXPECT_TRUE(DeliverRecords(cupti_, buffer_.data(), buffer_.size()));
    return tracer_.received();
  }

  std::vector<uint8_t> buffer_;
};

TEST_F(DecoderTest, Kernel) {
  NativeKernel kernel = MakeKernel("_Z4gemmPf");
  kernel.gridX = 100'000;
  kernel.gridY = 20;
  kernel.gridZ = 30;
  kernel.blockX = 128;
  kernel.blockY = 4;
  kernel.blockZ = 2;
  kernel.staticSharedMemory = 1000;
  kernel.dynamicSharedMemory = 24;
  kernel.registersPerThread = 255;
  Add(kernel);
  const NamedWork work = Deliver().work.at(0);
  ExpectCommonFields(work, wire::WorkKind::kKernel);
  EXPECT_EQ(work.kernel, "_Z4gemmPf");
  EXPECT_THAT(work.grid, ElementsAre(100'000, 20, 30));
  EXPECT_THAT(work.block, ElementsAre(128, 4, 2));
  EXPECT_EQ(work.shared_memory, 1024u);
  EXPECT_EQ(work.registers, 255);
}

TEST_F(DecoderTest, CopyAndPeerCopy) {
  const auto add_copy = [&](auto copy, uint8_t direction) {
    copy.bytes = 5ull << 30;
    copy.copyKind = direction;
    copy.srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
    copy.dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
    Add(copy);
  };
  add_copy(MakeRecord<NativeCopy>(CUPTI_ACTIVITY_KIND_MEMCPY), CUPTI_ACTIVITY_MEMCPY_KIND_HTOD);
  add_copy(MakeRecord<CUpti_ActivityMemcpyPtoP4>(CUPTI_ACTIVITY_KIND_MEMCPY2),
           CUPTI_ACTIVITY_MEMCPY_KIND_PTOP);
  const Received received = Deliver();
  ASSERT_EQ(received.work.size(), 2u);
  EXPECT_EQ(received.work[0].subtype, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD);
  EXPECT_EQ(received.work[1].subtype, CUPTI_ACTIVITY_MEMCPY_KIND_PTOP);
  for (const wire::Work& work : received.work) {
    ExpectCommonFields(work, wire::WorkKind::kCopy);
    EXPECT_EQ(work.bytes, 5ull << 30);
    EXPECT_EQ(work.source, CUPTI_ACTIVITY_MEMORY_KIND_PINNED);
    EXPECT_EQ(work.destination, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE);
  }
}

TEST_F(DecoderTest, Memset) {
  auto set = MakeRecord<CUpti_ActivityMemset4>(CUPTI_ACTIVITY_KIND_MEMSET);
  set.bytes = 4096;
  set.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  Add(set);
  const NamedWork work = Deliver().work.at(0);
  ExpectCommonFields(work, wire::WorkKind::kSet);
  EXPECT_EQ(work.bytes, 4096u);
  EXPECT_EQ(work.destination, CUPTI_ACTIVITY_MEMORY_KIND_DEVICE);
}

TEST_F(DecoderTest, Sync) {
  auto sync = MakeRecord<NativeSync>(CUPTI_ACTIVITY_KIND_SYNCHRONIZATION);
  sync.type = CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE;
  Add(sync);
  const NamedWork work = Deliver().work.at(0);
  ExpectCommonFields(work, wire::WorkKind::kSync);
  EXPECT_EQ(work.subtype, CUPTI_ACTIVITY_SYNCHRONIZATION_TYPE_STREAM_SYNCHRONIZE);
}

TEST_F(DecoderTest, WalksEveryKindAndSkipsThoseOfOtherClients) {
  Add(MakeKernel("a", 1));
  Add(MakeRecord<NativeCopy>(CUPTI_ACTIVITY_KIND_MEMCPY, 2));
  Add(MakeRecord<CUpti_ActivityAPI>(CUPTI_ACTIVITY_KIND_RUNTIME, 99));
  Add(MakeRecord<NativeSync>(CUPTI_ACTIVITY_KIND_SYNCHRONIZATION, 3));
  Add(MakeRecord<CUpti_ActivityMemcpyPtoP4>(CUPTI_ACTIVITY_KIND_MEMCPY2, 4));
  Add(MakeRecord<CUpti_ActivityMemset4>(CUPTI_ACTIVITY_KIND_MEMSET, 5));
  Add(MakeKernel("b", 6));
  std::vector<uint32_t> correlations;
  for (const wire::Work& work : Deliver().work) correlations.push_back(work.correlation);
  EXPECT_THAT(correlations, ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST_F(DecoderTest, UnfinishedWorkHasNoTimes) {
  NativeKernel running = MakeKernel("running");
  running.end = 0;
  Add(running);
  const NamedWork work = Deliver().work.at(0);
  EXPECT_EQ(work.start, 0u);
  EXPECT_EQ(work.end, 0u);
}

TEST_F(DecoderTest, SendsANameOnceInEachBuffer) {
  const char* name = "repeated";
  for (int i = 0; i < 3; ++i) Add(MakeKernel(name));
  EXPECT_EQ(Deliver().names, 1u);
  EXPECT_EQ(Deliver().names, 2u);
}

TEST_F(DecoderTest, CutsAHugeNameAndSurvivesAMissingOne) {
  const std::string huge(3 * wire::kMaxBatchBytes, 'x');
  Add(MakeKernel(huge.c_str()));
  Add(MakeKernel(nullptr));
  const Received received = Deliver();
  EXPECT_EQ(received.work.at(0).kernel, huge.substr(0, wire::kMaxNameBytes));
  EXPECT_EQ(received.work.at(1).kernel, "");
}

TEST_F(DecoderTest, SplitsALargeBufferIntoBatches) {
  std::vector<std::string> names(3000);
  for (size_t i = 0; i < names.size(); ++i)
    names[i] = std::string(i % 300, 'k') + std::to_string(i);
  for (uint32_t i = 0; i < 6000; ++i) Add(MakeKernel(names[i % names.size()].c_str(), i));
  const Received received = Deliver();
  EXPECT_GT(received.batches, 1u);
  ASSERT_EQ(received.work.size(), 6000u);
  for (uint32_t i = 0; i < 6000; ++i) {
    ASSERT_EQ(received.work[i].correlation, i);
    ASSERT_EQ(received.work[i].kernel, names[i % names.size()]);
  }
}

TEST_F(DecoderTest, ReportsAnUnreadableRecordAndKeepsThoseBefore) {
  Add(MakeKernel("whole"));
  Add(MakeRecord<NativeKernel>(static_cast<CUpti_ActivityKind>(5000)));
  Add(MakeKernel("lost"));
  EXPECT_FALSE(DeliverRecords(cupti_, buffer_.data(), buffer_.size()));
  EXPECT_EQ(tracer_.received().work.size(), 1u);
}

TEST_F(DecoderTest, AnEmptyBufferSendsNothing) { EXPECT_EQ(Deliver().batches, 0u); }

}  // namespace
}  // namespace torchtrace::shim
