// One process's malloc blocks: exact totals, and by stack for a sample of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "capture/records.h"
#include "record/address_map.h"

namespace torchtrace {

class HeapLedger {
 public:
  struct Block {
    uint64_t bytes = 0;
    StackId stack = StackId::kNone;
    bool is_sampled = false;
  };

  // `room` counts the blocks that all ledgers together may still take.
  explicit HeapLedger(size_t& room) : blocks_(room) {}

  // An address of 0 is a failure, or a realloc to no size.
  void OnAlloc(uint32_t tid, uint64_t address, const Block& block, bool may_be_tensor);
  void OnFree(uint32_t tid, uint64_t address);
  // A realloc has begun. Its result follows as an allocation.
  void OnResize(uint32_t tid, uint64_t address);
  // The block that the thread has just got holds a tensor, and counts there.
  void OnTensor(uint32_t tid, uint64_t address);
  void OnThreadEnd(uint32_t tid);
  void OnLoss();

  bool is_in_use() const { return !threads_.empty() || usage_.allocations > 0; }
  // With no time or process. Until the last, a block that may yet be a tensor's is left out.
  HeapUsage Usage(bool is_last);

 private:
  struct Site {
    uint64_t allocated = 0;
    uint64_t live = 0;
    // What was live at the peak, if it has changed since that one.
    uint64_t at_peak = 0;
    uint64_t peak_number = 0;
  };
  struct Thread {
    // Its latest aligned block, which counts only once it has turned out to be no tensor's.
    uint64_t unsettled = 0;
    std::optional<std::pair<uint64_t, Block>> resizing;
  };
  struct Entry {
    Block block;
    bool is_counted = false;
  };

  void Settle(Thread& thread);
  void Count(const Block& block, bool is_new);
  std::optional<Block> Take(uint64_t address);
  Site& SiteOf(StackId stack);

  AddressMap<Entry> blocks_;
  absl::flat_hash_map<uint32_t, Thread> threads_;
  absl::flat_hash_map<StackId, Site> sites_;
  HeapUsage usage_;
  uint64_t peak_number_ = 1;
};

}  // namespace torchtrace
