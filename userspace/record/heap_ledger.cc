#include "record/heap_ledger.h"

#include <algorithm>
#include <utility>

#include "bpf/events.h"
#include "capture/stack_shares.h"

namespace torchtrace {
namespace {

// The bytes that a sampled block stands for.
uint64_t WeightOf(const HeapLedger::Block& block) {
  return std::max<uint64_t>(block.bytes, kHeapSampleBytes);
}

}  // namespace

void HeapLedger::OnAlloc(uint32_t tid, uint64_t address, const Block& block, bool may_be_tensor) {
  Thread& thread = threads_[tid];
  Settle(thread);
  const auto resized = std::exchange(thread.resizing, std::nullopt);
  if (address == 0) {
    if (!resized || block.bytes == 0) return;
    --usage_.frees;  // The realloc failed, and left the block as it was.
    blocks_.Put(resized->first, {resized->second, true});
    return Count(resized->second, false);
  }
  Take(address);
  if (blocks_.is_full()) {
    usage_.is_partial = true;
    ++usage_.allocations;
    usage_.allocated_bytes += block.bytes;
    return;
  }
  blocks_.Put(address, {block});
  thread.unsettled = address;
  if (!may_be_tensor) Settle(thread);
}

void HeapLedger::OnFree(uint32_t tid, uint64_t address) {
  Settle(threads_[tid]);
  Take(address);
}

void HeapLedger::OnResize(uint32_t tid, uint64_t address) {
  Thread& thread = threads_[tid];
  Settle(thread);
  if (const std::optional<Block> block = Take(address)) thread.resizing = {address, *block};
}

void HeapLedger::OnTensor(uint32_t tid, uint64_t address) {
  const auto thread = threads_.find(tid);
  if (thread == threads_.end() || thread->second.unsettled != address) return;
  blocks_.Take(std::exchange(thread->second.unsettled, 0));
}

void HeapLedger::OnThreadEnd(uint32_t tid) {
  if (auto thread = threads_.extract(tid)) Settle(thread.mapped());
}

void HeapLedger::OnLoss() {
  if (!is_in_use()) return;
  for (auto& [tid, thread] : threads_) Settle(thread);
  threads_.clear();
  blocks_.Clear();  // A block whose free was lost must never look like a leak.
  for (auto& [stack, site] : sites_) SiteOf(stack).live = 0;
  usage_.live_bytes = 0;
  usage_.is_partial = true;
}

void HeapLedger::Settle(Thread& thread) {
  Entry* entry = thread.unsettled != 0 ? blocks_.Find(std::exchange(thread.unsettled, 0)) : nullptr;
  if (entry != nullptr && !std::exchange(entry->is_counted, true)) Count(entry->block, true);
}

void HeapLedger::Count(const Block& block, bool is_new) {
  usage_.allocations += is_new ? 1 : 0;
  usage_.allocated_bytes += is_new ? block.bytes : 0;
  usage_.live_bytes += block.bytes;
  if (block.is_sampled) {
    Site& site = SiteOf(block.stack);
    site.allocated += is_new ? WeightOf(block) : 0;
    site.live += WeightOf(block);
  }
  if (usage_.live_bytes <= usage_.peak_bytes) return;
  usage_.peak_bytes = usage_.live_bytes;
  ++peak_number_;
}

std::optional<HeapLedger::Block> HeapLedger::Take(uint64_t address) {
  const std::optional<Entry> entry = blocks_.Take(address);
  if (!entry) return std::nullopt;
  if (!entry->is_counted) Count(entry->block, true);
  ++usage_.frees;
  usage_.live_bytes -= entry->block.bytes;
  if (entry->block.is_sampled) SiteOf(entry->block.stack).live -= WeightOf(entry->block);
  return entry->block;
}

// Copying every site at each new peak would cost too much, so each keeps its own figure when it
// first changes after one.
HeapLedger::Site& HeapLedger::SiteOf(StackId stack) {
  Site& site = sites_[stack];
  if (std::exchange(site.peak_number, peak_number_) != peak_number_) site.at_peak = site.live;
  return site;
}

HeapUsage HeapLedger::Usage(bool is_last) {
  constexpr size_t kMaxShares = 20'000;
  for (auto& [tid, thread] : threads_) {
    if (is_last) Settle(thread);
  }
  HeapUsage usage = usage_;
  for (auto& [stack, unused] : sites_) {
    const Site& site = SiteOf(stack);
    for (const auto& [figure, bytes] : {std::pair(HeapFigure::kAllocated, site.allocated),
                                        {HeapFigure::kLive, site.live},
                                        {HeapFigure::kPeak, site.at_peak}}) {
      if (bytes > 0) usage.stacks.push_back({stack, static_cast<uint8_t>(figure), 0, bytes});
    }
  }
  usage.stacks = KeepLargest(std::move(usage.stacks), kMaxShares);
  return usage;
}

}  // namespace torchtrace
