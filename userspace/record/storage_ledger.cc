#include "record/storage_ledger.h"

#include <utility>

namespace torchtrace {

bool StorageLedger::Note(const Occasion& at, uint64_t address) {
  constexpr size_t kMaxRacingAddresses = 2'000'000;
  if (!sightings_.empty()) sightings_.erase(address);
  if (race_) race_->addresses.insert(address);
  if (race_ && race_->addresses.size() > kMaxRacingAddresses) race_.reset();
  has_changed_ |= at.phase != Occasion::kAfterRecording;
  return at.phase != Occasion::kAfterRecording;
}

void StorageLedger::OnAlloc(const Occasion& at, Range range, const Pool& pool) {
  if (!Note(at, range.start)) return;
  RetireAll(at, range);
  Put(range.start, {.bytes = range.size(), .device = pool.device});
  // A model that moves to a device makes no new parameter, so only a census finds its weights.
  if (!pool.device.is_cpu() && pool.reserved_bytes > most_reserved_[pool.device]) {
    most_reserved_[pool.device] = pool.reserved_bytes;
    needs_census_ = true;
  }
  if (at.phase == Occasion::kRecording)
    sink_.Consume(TensorAlloc{at.time, at.thread, range.start, range.size(), at.context, pool});
}

void StorageLedger::OnFree(const Occasion& at, uint64_t address, const Pool& pool, uint64_t bytes) {
  if (!Note(at, address)) return;
  if (const auto block = blocks_.find(address); block != blocks_.end()) {
    if (bytes == 0) bytes = block->second.bytes;
    Erase(block);
  }
  if (at.phase == Occasion::kRecording)
    sink_.Consume(TensorFree{at.time, at.thread, address, bytes, pool});
}

void StorageLedger::OnMapped(const Occasion& at, Range range, Origin origin) {
  if (race_) race_->mappings.Add(range);
  if (!Note(at, range.start)) return;
  RetireAll(at, range);
  Put(range.start, {.bytes = range.size(), .origin = origin, .has_storage = true});
  if (at.phase != Occasion::kRecording) return;
  sink_.Consume(Storage{at.time, at.thread, range.start, range.size(), at.context, true, origin});
}

// A census may have found several storages in one mapping.
void StorageLedger::OnUnmapped(const Occasion& at, Range range) {
  if (race_) race_->mappings.Add(range);
  if (Note(at, range.start)) RetireAll(at, range);
}

void StorageLedger::OnExternal(const Occasion& at, Range range, uint64_t handle) {
  // A second tensor over bytes that are counted already adds nothing.
  if (!Note(at, handle) || FirstOverlapping(range) != blocks_.end()) return;
  Put(range.start, {range.size(), handle, Origin::kExternal, true});
  if (at.phase != Occasion::kRecording) return;
  sink_.Consume(
      Storage{at.time, at.thread, range.start, range.size(), at.context, true, Origin::kExternal});
}

void StorageLedger::OnExternalFree(const Occasion& at, uint64_t handle) {
  if (!Note(at, handle)) return;
  const auto address = addresses_by_handle_.find(handle);
  if (address != addresses_by_handle_.end()) Retire(at, blocks_.find(address->second));
}

void StorageLedger::OnParameter(const Occasion& at, uint64_t address) {
  needs_census_ = has_changed_ = true;  // For its name.
  const auto block = FirstOverlapping({address, address + 1});
  if (at.phase != Occasion::kRecording || block == blocks_.end()) return;
  sink_.Consume(Storage{.time = at.time,
                        .thread = at.thread,
                        .address = block->first,
                        .bytes = block->second.bytes,
                        .origin = block->second.origin,
                        .facts = {.category = Category::kParameter},
                        .device = block->second.device});
}

void StorageLedger::OnLoss() {
  room_ += blocks_.size();
  blocks_.clear();
  addresses_by_handle_.clear();
  race_.reset();
  overflowed_ = is_complete_ = false;
  needs_census_ = has_changed_ = true;
}

void StorageLedger::LoseSight(const Occasion& at) {
  is_blind_ = has_changed_ = true;
  for (auto& [address, sighting] : sightings_) sighting.outlasted_window = true;
  KeepOnlyLasting(at);
}

void StorageLedger::RegainSight(const Occasion& at) {
  is_blind_ = false;
  if (std::exchange(has_been_sighted_, true) || is_complete_ || race_) {
    sighted_since_ = at.time;
    needs_census_ = true;
    race_.reset();
  }
  KeepOnlyLasting(at);
}

void StorageLedger::KeepOnlyLasting(const Occasion& at) {
  is_complete_ = false;
  for (auto block = blocks_.begin(); block != blocks_.end();)
    block = block->second.is_lasting ? std::next(block) : Retire(at, block);
}

// A step's own tensors come back to the same addresses, but a window shows them doing so.
void StorageLedger::NoteSightings(const absl::flat_hash_map<uint64_t, const TensorFacts*>& found) {
  auto before = std::exchange(sightings_, {});
  for (const auto& [address, facts] : found) {
    const auto block = blocks_.find(address);
    if (block == blocks_.end()) continue;
    const Sighting& earlier = before[address];
    const bool is_same = earlier.bytes == block->second.bytes && earlier.outlasted_window;
    const Category category = facts->category;
    block->second.is_lasting =
        category == Category::kParameter || category == Category::kOptimizerState ||
        (is_same && category != Category::kActivation && category != Category::kGradient);
    sightings_[address] = {block->second.bytes, is_same};
  }
}

void StorageLedger::DeclareEmpty(Nanos time) {
  is_complete_ = true;
  sink_.Consume(Census{time, process_, 0});
}

RangeSet StorageLedger::Ranges() const {
  RangeSet ranges;
  for (const auto& [address, block] : blocks_) {
    if (block.device.is_cpu()) ranges.Add({address, address + block.bytes});
  }
  return ranges;
}

void StorageLedger::BeginCensus() {
  BeginRace();
  needs_census_ = has_changed_ = false;
}

bool StorageLedger::Reconcile(Nanos time, const TensorCensus& census) {
  if (!race_) {
    needs_census_ = true;
    return false;
  }
  const Race race = *std::exchange(race_, std::nullopt);
  const Occasion at{.time = time, .thread = {process_, 0}};
  overflowed_ = false;  // What had no room is offered again.
  absl::flat_hash_map<uint64_t, const TensorFacts*> found;
  for (const FoundStorage& storage : census.storages) {
    // On a device, the totals are those of the caching allocator.
    if ((storage.device.is_cpu() || storage.origin == Origin::kAllocator) &&
        Adopt(at, storage, race))
      found[storage.address] = &storage.facts;
  }
  // What should have been found and was not has been freed in a way that no probe sees.
  for (auto block = blocks_.begin(); block != blocks_.end();) {
    const bool is_gone = block->second.has_storage && !found.contains(block->first) &&
                         !race.Touches(block->first, block->second.handle);
    block = is_gone ? Retire(at, block) : std::next(block);
  }
  for (const auto& [address, block] : blocks_) {
    const auto facts = found.find(address);
    sink_.Consume(Storage{.time = time,
                          .thread = at.thread,
                          .address = address,
                          .bytes = block.bytes,
                          .origin = block.origin,
                          .facts = facts != found.end() ? *facts->second : TensorFacts{},
                          .device = block.device});
  }
  NoteSightings(found);
  is_complete_ = true;
  has_changed_ |= is_blind_;
  if (!overflowed_) sink_.Consume(Census{time, process_, blocks_.size()});
  return true;
}

bool StorageLedger::Adopt(const Occasion& at, const FoundStorage& storage, const Race& race) {
  // A device's blocks are multiples of this, and a storage tells only what was asked for.
  const uint64_t unit = storage.device.is_cpu() ? 1 : 512;
  const Range range{storage.address, storage.address + (storage.bytes + unit - 1) / unit * unit};
  if (race.Touches(storage.address, storage.handle)) return false;
  for (auto block = FirstOverlapping(range); block != blocks_.end() && block->first < range.end;
       ++block) {
    Block& known = block->second;
    if (race.Touches(block->first, known.handle)) return false;
    // The allocator's own word on a block's extent stands.
    const bool is_allocated = known.origin == Origin::kAllocator && !known.has_storage;
    if (Range{block->first, block->first + known.bytes} == range) {
      known.has_storage = true;
      return true;
    }
    if (is_allocated) return block->first == range.start;
  }
  RetireAll(at, range);
  Put(storage.address, {range.size(), storage.origin == Origin::kExternal ? storage.handle : 0,
                        storage.origin, true, storage.device});
  return true;
}

void StorageLedger::Put(uint64_t address, const Block& block) {
  overflowed_ |= room_ == 0;
  if (room_ == 0 || block.bytes == 0 || !blocks_.emplace(address, block).second) return;
  --room_;
  if (block.handle != 0) addresses_by_handle_[block.handle] = address;
}

StorageLedger::Blocks::iterator StorageLedger::Erase(Blocks::iterator block) {
  ++room_;
  if (block->second.handle != 0) addresses_by_handle_.erase(block->second.handle);
  return blocks_.erase(block);
}

StorageLedger::Blocks::iterator StorageLedger::Retire(const Occasion& at, Blocks::iterator block) {
  if (at.phase == Occasion::kRecording)
    sink_.Consume(StorageGone{at.time, at.thread, block->first});
  return Erase(block);
}

void StorageLedger::RetireAll(const Occasion& at, Range range) {
  for (auto block = FirstOverlapping(range); block != blocks_.end() && block->first < range.end;)
    block = Retire(at, block);
}

StorageLedger::Blocks::iterator StorageLedger::FirstOverlapping(Range range) {
  const auto after = blocks_.upper_bound(range.start);
  if (after != blocks_.begin()) {
    const auto before = std::prev(after);
    if (range.start - before->first < before->second.bytes) return before;
  }
  return after != blocks_.end() && after->first < range.end ? after : blocks_.end();
}

}  // namespace torchtrace
