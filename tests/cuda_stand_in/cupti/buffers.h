#pragma once

#include <cupti_activity.h>

#include <atomic>
#include <list>
#include <mutex>
#include <random>
#include <vector>

#include "cupti/client_clock.h"
#include "cupti/records.h"

namespace cuda_stand_in {

// Fills the client's buffers, and hands them back as late and as disordered as CUPTI may.
class Buffers {
 public:
  // Buffers that the previous client gave go to the new one.
  void RegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                         CUpti_BuffersCallbackCompleteFunc complete);
  void SetClock(const ClientClock& clock);
  // Forgets the callbacks, the clock and all that is not yet delivered.
  void Reset();

  // The record is incomplete until `complete_at`.
  void Add(const Record& record, uint64_t complete_at = 0);
  CUptiResult Flush(bool forced);

  size_t TakeDroppedCount() { return dropped_.exchange(0); }
  void DropNext(uint64_t records);

 private:
  struct Buffer {
    uint8_t* memory = nullptr;
    size_t size = 0;
    size_t max_records = 0;  // 0 for no limit.
    size_t used = 0;
    bool is_full = false;
    uint64_t complete_at = 0;
    std::vector<Record> records;  // They are written to `memory` at delivery.

    bool HasRoomFor(size_t bytes) const;
  };
  enum class Selection : uint8_t { kFullAndComplete, kComplete, kAll };

  Buffer* BufferWithRoomFor(size_t bytes);
  void Deliver(Selection selection);
  void Write(Buffer& buffer, uint64_t now, const ClientClock& clock);
  [[noreturn]] void DeliverInBackground();

  std::mutex delivery_mutex_;  // A flush waits for a delivery in progress. Taken before mutex_.
  std::minstd_rand shuffler_;

  std::mutex mutex_;
  CUpti_BuffersCallbackRequestFunc request_ = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete_ = nullptr;
  ClientClock clock_;
  std::list<Buffer> held_;
  uint64_t still_to_drop_ = 0;
  bool has_thread_ = false;

  std::atomic<size_t> dropped_ = 0;
};

}  // namespace cuda_stand_in
