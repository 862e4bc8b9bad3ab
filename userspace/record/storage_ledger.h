// One process's live tensor storages, as its events and its censuses together show them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "analysis/snapshot.h"
#include "base/ranges.h"
#include "capture/records.h"

namespace torchtrace {

// When and where a storage came or went.
struct Occasion {
  enum Phase : uint8_t {
    kBeforeRecording,  // The ledger follows it, and writes no record.
    kRecording,
    kAfterRecording,  // The ledger stays as it was at the end.
  };
  Phase phase = kRecording;
  Nanos time = 0;
  ThreadId thread;
  ContextId context = ContextId::kNone;
};

class StorageLedger {
 public:
  // `room` counts the blocks that all ledgers together may still take.
  StorageLedger(ProcessId process, RecordSink& sink, size_t& room)
      : process_(process), sink_(sink), room_(room) {}
  StorageLedger(const StorageLedger&) = delete;
  StorageLedger& operator=(const StorageLedger&) = delete;
  ~StorageLedger() { room_ += blocks_.size(); }

  // CUDA keeps a process's devices and its host in one space of addresses.
  void OnAlloc(const Occasion& at, Range range, const Pool& pool = {});
  // `bytes` is 0 unless the allocator has told the size.
  void OnFree(const Occasion& at, uint64_t address, const Pool& pool = {}, uint64_t bytes = 0);
  void OnMapped(const Occasion& at, Range range, Origin origin);
  void OnUnmapped(const Occasion& at, Range range);
  void OnExternal(const Occasion& at, Range range, uint64_t handle);
  void OnExternalFree(const Occasion& at, uint64_t handle);
  void OnParameter(const Occasion& at, uint64_t address);
  // A lost free and a lost allocation may have given any address a new block.
  void OnLoss();

  // Between windows there are no events. Only the storages that are all but sure to live on are
  // kept across the edges, so that a free that is not seen never adds to a total.
  void LoseSight(const Occasion& at);
  void RegainSight(const Occasion& at);
  bool is_blind() const { return is_blind_; }
  Nanos sighted_since() const { return sighted_since_; }
  // What a census found while there were no events serves for one breakdown.
  void Expire() { is_complete_ &= !is_blind_; }

  // Call it before a census starts to read, once the events up to then have been given.
  void BeginCensus();
  // Call it once the events up to the census's end have been given. Lists every live storage.
  // False, and does nothing, if events were lost since it began.
  bool Reconcile(Nanos time, const TensorCensus& census);
  // The process cannot have made any storage yet.
  void DeclareEmpty(Nanos time);

  // For another reading of the process's memory: notes where storages come and go meanwhile.
  void BeginRace() { race_.emplace(); }
  void EndRace() { race_.reset(); }
  bool is_racing() const { return race_.has_value(); }  // A loss ends it.
  bool RacedAt(uint64_t address) const { return race_ && race_->addresses.contains(address); }

  RangeSet Ranges() const;  // Of the host.
  bool Covers(uint64_t address) {
    return FirstOverlapping({address, address + 1}) != blocks_.end();
  }
  // Whether it has every storage.
  bool is_complete() const { return is_complete_; }

  // Since the last census began.
  bool has_changed() const { return has_changed_; }
  bool needs_census() const { return needs_census_; }

 private:
  struct Block {
    uint64_t bytes = 0;
    uint64_t handle = 0;  // Of external memory.
    Origin origin = Origin::kAllocator;
    // Otherwise no census may find it: ops take working space from the allocator too.
    bool has_storage = false;
    Device device;
    bool is_lasting = false;
  };
  // What the last census found at an address where no event has been since.
  struct Sighting {
    uint64_t bytes = 0;
    bool outlasted_window = false;
  };
  using Blocks = absl::btree_map<uint64_t, Block>;

  // What happened while a census was read. The events are right about these, and it may not be.
  struct Race {
    absl::flat_hash_set<uint64_t> addresses;  // And handles.
    RangeSet mappings;

    bool Touches(uint64_t address, uint64_t handle) const {
      return addresses.contains(address) || addresses.contains(handle) ||
             mappings.Contains(address);
    }
  };

  // Returns whether the ledger should follow the event.
  bool Note(const Occasion& at, uint64_t address);
  void Put(uint64_t address, const Block& block);
  Blocks::iterator Erase(Blocks::iterator block);
  Blocks::iterator Retire(const Occasion& at, Blocks::iterator block);
  void RetireAll(const Occasion& at, Range range);
  void KeepOnlyLasting(const Occasion& at);
  void NoteSightings(const absl::flat_hash_map<uint64_t, const TensorFacts*>& found);
  Blocks::iterator FirstOverlapping(Range range);
  // Returns whether the ledger now has the storage as a block.
  bool Adopt(const Occasion& at, const FoundStorage& storage, const Race& race);

  ProcessId process_;
  RecordSink& sink_;
  size_t& room_;
  Blocks blocks_;
  absl::flat_hash_map<uint64_t, uint64_t> addresses_by_handle_;
  std::optional<Race> race_;
  std::map<Device, uint64_t> most_reserved_;
  absl::flat_hash_map<uint64_t, Sighting> sightings_;
  Nanos sighted_since_ = 0;
  bool has_been_sighted_ = false;
  bool is_blind_ = false;
  bool is_complete_ = false;
  bool overflowed_ = false;
  bool has_changed_ = false;
  bool needs_census_ = false;
};

}  // namespace torchtrace
