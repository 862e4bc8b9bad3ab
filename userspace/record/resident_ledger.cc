#include "record/resident_ledger.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "analysis/part.h"
#include "capture/stack_shares.h"

namespace torchtrace {
namespace {

constexpr size_t kMaxPages = 65'536;
constexpr size_t kMaxRegions = 65'536;

Range WholePages(Range range) { return {range.start, AlignUp(range.end, kPageBytes)}; }

class ShareSums {
 public:
  void Add(StackId stack, Part part, uint8_t flags, double bytes) {
    if (bytes > 0) sums_[{stack, part, flags}] += bytes;
  }

  // The smallest lose their stacks, so that a record stays small.
  std::vector<StackShare> Shares() const {
    constexpr size_t kMaxShares = 1000;
    std::vector<StackShare> shares;
    for (const auto& [key, bytes] : sums_) {
      const auto [stack, part, flags] = key;
      shares.push_back({stack, static_cast<uint8_t>(part), flags, static_cast<uint64_t>(bytes)});
    }
    return KeepLargest(std::move(shares), kMaxShares);
  }

 private:
  std::map<std::tuple<StackId, Part, uint8_t>, double> sums_;
};

}  // namespace

bool ResidentLedger::IsKept(uint64_t page) const {
  return (page / kPageBytes * 0x9E3779B97F4A7C15 >> 32) % thinning_ == 0;
}

void ResidentLedger::OnFault(uint64_t address, Origin origin) {
  const uint64_t page = AlignDown(address, kPageBytes);
  if (IsKept(page)) pages_[page] = origin;
  if (pages_.size() <= kMaxPages) return;
  thinning_ *= 2;
  absl::erase_if(pages_, [&](const auto& entry) { return !IsKept(entry.first); });
}

void ResidentLedger::OnArrayMade(Range range, absl::FunctionRef<StackId()> stack) {
  std::optional<StackId> maker;
  for (auto page = pages_.lower_bound(range.start); page != pages_.end() && page->first < range.end;
       ++page) {
    if (!maker) maker = stack();
    page->second = {*maker, 0, page->second.weight, range.start};
  }
}

void ResidentLedger::OnArrayFreed(uint64_t address) {
  for (auto page = pages_.lower_bound(address);
       page != pages_.end() && page->second.array == address; ++page)
    page->second = {page->second.stack, StackShare::kHeldAnotherBlock, page->second.weight};
}

void ResidentLedger::OnMapped(Range range, StackId stack) {
  OnUnmapped(range);
  if (regions_.size() < kMaxRegions) regions_[range.start] = {WholePages(range).end, stack};
}

void ResidentLedger::OnUnmapped(Range range) {
  range = WholePages(range);
  if (range.end <= range.start) return;
  OnDropped(range);
  auto next = regions_.lower_bound(range.start);
  std::optional<Region> tail;
  if (next != regions_.begin()) {
    Region& before = std::prev(next)->second;
    if (before.end > range.end) tail = before;
    before.end = std::min(before.end, range.start);
  }
  for (; next != regions_.end() && next->first < range.end; next = regions_.erase(next)) {
    if (next->second.end > range.end) tail = next->second;
  }
  if (tail && regions_.size() < kMaxRegions) regions_[range.end] = *tail;
}

void ResidentLedger::OnMoved(Range from, Range to) {
  const uint64_t kept_end = from.start + std::min(from.size(), to.size());
  const std::vector<std::pair<uint64_t, Origin>> moved(
      pages_.lower_bound(from.start), pages_.lower_bound(std::max(kept_end, from.start)));
  const auto region = regions_.find(from.start);
  const StackId stack = region != regions_.end() ? region->second.stack : StackId::kNone;
  OnUnmapped(from);
  OnUnmapped(to);
  if (stack != StackId::kNone) OnMapped(to, stack);
  for (const auto& [page, origin] : moved) pages_[page - from.start + to.start] = origin;
}

void ResidentLedger::OnDropped(Range range) {
  if (range.start < range.end)
    pages_.erase(pages_.lower_bound(range.start), pages_.lower_bound(range.end));
}

void ResidentLedger::OnHeapEnd(uint64_t end) {
  OnDropped({AlignUp(end, kPageBytes), std::exchange(heap_end_, end)});
}

ResidentLedger::Listing ResidentLedger::List() const {
  Listing listing{.pages_per_sample = kFaultsPerSample * thinning_};
  for (const auto& [page, origin] : pages_) {
    listing.pages.push_back({page, page + kPageBytes});
    listing.page_origins.push_back(origin);
  }
  for (const auto& [start, region] : regions_) {
    listing.regions.push_back({start, region.end});
    listing.region_stacks.push_back(region.stack);
  }
  return listing;
}

std::vector<StackShare> ResidentLedger::SharesOf(const Listing& listing,
                                                 const MeasuredBreakdown& measured) {
  // A mapping that is used as it is belongs to whoever made it, and its pages can all be counted.
  // In an allocator's, a page belongs to whoever touched it first.
  constexpr std::array kByMaker = {Part::kAnonymous, Part::kSharedMemory};
  ShareSums sums;
  RangeSet counted;
  for (size_t i = 0; i < listing.regions.size(); ++i) {
    counted.Add(listing.regions[i]);
    for (const Part part : kByMaker)
      sums.Add(listing.region_stacks[i], part, 0, measured.lists.at(1).at(i)[part]);
  }
  for (size_t i = 0; i < listing.pages.size(); ++i) {
    const Origin& origin = listing.page_origins[i];
    for (const PartName& name : kParts) {
      const bool by_maker =
          std::find(kByMaker.begin(), kByMaker.end(), name.part) != kByMaker.end();
      if (by_maker && counted.Overlaps(listing.pages[i])) continue;
      sums.Add(origin.stack, name.part, origin.flags,
               measured.lists.at(0).at(i)[name.part] *
                   static_cast<double>(listing.pages_per_sample * origin.weight));
    }
  }
  return sums.Shares();
}

std::vector<StackShare> ResidentLedger::UnmeasuredSharesOf(const Listing& listing) {
  ShareSums sums;
  for (const Origin& origin : listing.page_origins) {
    sums.Add(origin.stack, Part::kUnexplained, origin.flags,
             static_cast<double>(kPageBytes * listing.pages_per_sample * origin.weight));
  }
  return sums.Shares();
}

}  // namespace torchtrace
