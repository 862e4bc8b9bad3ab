#include "bpf/events.h"
#include "record/heap_ledger.h"
#include "record/resident_ledger.h"
#include "record/storage_ledger.h"
#include "support.h"

namespace torchtrace {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

class StorageLedgerTest : public testing::Test {
 protected:
  // What the ledger lists after a census that found these.
  std::vector<Range> Reconcile(const std::vector<FoundStorage>& found) {
    out.records.clear();
    EXPECT_TRUE(ledger.Reconcile(100, {found}));
    std::vector<Range> listed;
    for (const Storage& storage : out.All<Storage>())
      listed.push_back({storage.address, storage.address + storage.bytes});
    EXPECT_EQ(out.All<Census>().at(0).storages, listed.size());
    return listed;
  }

  RecordList out;
  size_t room = 100;
  StorageLedger ledger{kProcess, out, room};
  const Occasion now{.time = 5, .thread = kMain};
};

TEST_F(StorageLedgerTest, TheEventsWinARaceWithTheCensus) {
  ledger.BeginCensus();
  ledger.OnFree(now, 1000);
  ledger.OnFree(now, 2000);
  ledger.OnAlloc(now, {2000, 2050});
  ledger.OnAlloc(now, {4000, 4010});
  EXPECT_THAT(Reconcile({{1000, 100}, {2000, 100}, {3000, 100}}),
              ElementsAre(Range{2000, 2050}, Range{3000, 3100}, Range{4000, 4010}));
  ledger.OnFree(now, 3000);
  EXPECT_EQ(out.All<TensorFree>().at(0).bytes, 100U);
}

TEST_F(StorageLedgerTest, ACensusRetiresWhatItShouldHaveFoundButNotWorkingSpace) {
  ledger.OnAlloc(now, {1000, 1100});
  ledger.OnExternal(now, {2000, 2100}, 7);
  ledger.BeginCensus();
  EXPECT_THAT(Reconcile({}), ElementsAre(Range{1000, 1100}));
  EXPECT_EQ(out.All<StorageGone>().at(0).address, 2000U);
}

TEST_F(StorageLedgerTest, AMappedFilesPartsReplaceItAndGoWithIt) {
  ledger.OnMapped(now, {1000, 2000}, Origin::kFile);
  ledger.OnExternal(now, {1100, 1200}, 7);
  ledger.BeginCensus();
  EXPECT_THAT(Reconcile({{1100, 100, 1, {}, Origin::kFile}, {1500, 200, 1, {}, Origin::kFile}}),
              ElementsAre(Range{1100, 1200}, Range{1500, 1700}));
  ledger.OnUnmapped(now, {1000, 2000});
  EXPECT_THAT(ledger.Ranges().List(), IsEmpty());
  EXPECT_EQ(room, 100U);
}

TEST_F(StorageLedgerTest, ALossSpoilsTheCensusThatItFallsIn) {
  ledger.BeginCensus();
  ledger.OnLoss();
  EXPECT_FALSE(ledger.Reconcile(100, {{{1000, 100}}}));
  EXPECT_THAT(out.records, IsEmpty());
  EXPECT_TRUE(ledger.needs_census());
}

TEST_F(StorageLedgerTest, WhatHappensAfterTheEndChangesNothing) {
  ledger.OnAlloc(now, {1000, 1100});
  ledger.BeginCensus();
  const Occasion late{Occasion::kAfterRecording};
  ledger.OnFree(late, 1000);
  ledger.OnAlloc(late, {2000, 2100});
  EXPECT_THAT(Reconcile({{2000, 100}}), ElementsAre(Range{1000, 1100}));
}

TEST(HeapLedger, EachStackKeepsWhatItHadAtThePeak) {
  constexpr uint64_t kLarge = kHeapSampleBytes;
  size_t room = 10;
  HeapLedger ledger(room);
  ledger.OnAlloc(1, 100, {2 * kLarge, StackId{1}, true}, false);
  ledger.OnAlloc(1, 200, {3 * kLarge, StackId{2}, true}, false);
  ledger.OnAlloc(1, 300, {9 * kLarge, StackId{3}, true}, true);
  ledger.OnTensor(1, 300);
  ledger.OnFree(2, 200);
  ledger.OnAlloc(1, 400, {kLarge, StackId{1}, true}, false);
  HeapUsage usage = ledger.Usage(true);
  EXPECT_EQ(usage.peak_bytes, 5 * kLarge);
  EXPECT_EQ(usage.live_bytes, 3 * kLarge);
  constexpr auto kPeak = static_cast<uint8_t>(HeapFigure::kPeak);
  std::erase_if(usage.stacks, [](const StackShare& share) { return share.kind != kPeak; });
  EXPECT_THAT(usage.stacks, UnorderedElementsAre(StackShare{StackId{1}, kPeak, 0, 2 * kLarge},
                                                 StackShare{StackId{2}, kPeak, 0, 3 * kLarge}));
  ledger.OnLoss();
  EXPECT_EQ(ledger.Usage(true).live_bytes, 0U);
  EXPECT_TRUE(ledger.Usage(true).is_partial);
}

TEST(ResidentLedger, FollowsPagesThroughUnmappingAndMoving) {
  const auto pages = [](uint64_t first, uint64_t limit) {
    return Range{first * kPageBytes, limit * kPageBytes};
  };
  ResidentLedger ledger;
  ledger.OnMapped(pages(10, 20), StackId{1});
  for (const uint64_t page : {11, 15, 19}) ledger.OnFault(page * kPageBytes + 5, {StackId{2}});
  ledger.OnUnmapped(pages(14, 16));
  ledger.OnMoved(pages(16, 20), pages(100, 108));
  const ResidentLedger::Listing listing = ledger.List();
  EXPECT_THAT(listing.regions, ElementsAre(pages(10, 14), pages(100, 108)));
  EXPECT_THAT(listing.pages, ElementsAre(pages(11, 12), pages(103, 104)));
}

TEST(ResidentLedger, ASampleKeepsItsWeightWhenAnArrayTakesItsPage) {
  ResidentLedger ledger;
  ledger.OnFault(kPageBytes, {.stack = StackId{1}, .weight = 4});
  ledger.OnArrayMade({kPageBytes, 2 * kPageBytes}, [] { return StackId{2}; });
  ledger.OnArrayFreed(kPageBytes);
  EXPECT_EQ(ResidentLedger::UnmeasuredSharesOf(ledger.List()).at(0).bytes,
            4 * kFaultsPerSample * kPageBytes);
}

TEST(ResidentLedger, ThinsItsSamplesAndKeepsTheirTotal) {
  constexpr uint64_t kSamples = 500'000;
  ResidentLedger ledger;
  for (uint64_t i = 0; i < kSamples; ++i) ledger.OnFault(i * kFaultsPerSample * kPageBytes, {});
  const ResidentLedger::Listing listing = ledger.List();
  EXPECT_LT(listing.pages.size(), kSamples / 4);
  const auto bytes = static_cast<double>(ResidentLedger::UnmeasuredSharesOf(listing).at(0).bytes);
  EXPECT_NEAR(bytes / (kSamples * kFaultsPerSample * kPageBytes), 1, 0.02);
}

}  // namespace
}  // namespace torchtrace
