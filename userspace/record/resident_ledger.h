// Which stacks brought a process's pages in, as far as they are still there: a sample of its page
// faults, and the mappings that it made.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/btree_map.h"
#include "base/ranges.h"
#include "capture/records.h"
#include "target/breakdown.h"

namespace torchtrace {

// One page fault in this many is sampled. It is prime, so that it keeps step with no block's size.
inline constexpr uint64_t kFaultsPerSample = 31;

class ResidentLedger {
 public:
  struct Origin {
    StackId stack = StackId::kNone;
    uint8_t flags = 0;    // As in StackShare.
    uint16_t weight = 1;  // How many samples it stands for.
    uint64_t array = 0;   // The address of the array that has the page now, if one does.
  };
  // The ledger at one moment, to be measured.
  struct Listing {
    std::vector<Range> pages;
    std::vector<Origin> page_origins;
    uint64_t pages_per_sample = 0;
    std::vector<Range> regions;
    std::vector<StackId> region_stacks;
  };

  void OnFault(uint64_t address, Origin origin);
  // An array's pages are its own, whoever touched them first.
  void OnArrayMade(Range range, absl::FunctionRef<StackId()> stack);
  void OnArrayFreed(uint64_t address);
  void OnMapped(Range range, StackId stack);
  void OnUnmapped(Range range);
  void OnMoved(Range from, Range to);
  void OnDropped(Range range);
  void OnHeapEnd(uint64_t end);
  // An unmapping may have been lost, so no mapping's maker is sure any more.
  void OnLoss() { regions_.clear(); }

  bool HasRegionAt(uint64_t start) const { return regions_.contains(start); }
  Listing List() const;

  // `measured` has the contents of the listing's pages and of its regions.
  static std::vector<StackShare> SharesOf(const Listing& listing,
                                          const MeasuredBreakdown& measured);
  // For a process that is gone, and cannot be measured.
  static std::vector<StackShare> UnmeasuredSharesOf(const Listing& listing);

 private:
  struct Region {
    uint64_t end = 0;
    StackId stack = StackId::kNone;
  };

  bool IsKept(uint64_t page) const;

  absl::btree_map<uint64_t, Origin> pages_;
  absl::btree_map<uint64_t, Region> regions_;
  uint64_t thinning_ = 1;  // Only one sampled page in this many is kept.
  uint64_t heap_end_ = 0;
};

}  // namespace torchtrace
