#include "cupti/buffers.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <thread>

#include "core/support.h"
#include "cupti/scoped_value.h"

namespace cuda_stand_in {
namespace {

constexpr uint64_t kDeliveryPeriod = 5'000 * kMicrosecond;

thread_local bool is_in_buffer_callback;

}  // namespace

void Buffers::RegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                CUpti_BuffersCallbackCompleteFunc complete) {
  const std::lock_guard lock(mutex_);
  request_ = request;
  complete_ = complete;
  if (!std::exchange(has_thread_, true)) std::thread(&Buffers::DeliverInBackground, this).detach();
}

void Buffers::SetClock(const ClientClock& clock) {
  const std::lock_guard lock(mutex_);
  clock_ = clock;
}

void Buffers::Reset() {
  const std::lock_guard delivering(delivery_mutex_);
  const std::lock_guard lock(mutex_);
  request_ = nullptr;
  complete_ = nullptr;
  clock_ = {};
  held_.clear();
  dropped_ = 0;
}

void Buffers::DropNext(uint64_t records) {
  const std::lock_guard lock(mutex_);
  still_to_drop_ = records;
}

void Buffers::Add(const Record& record, uint64_t complete_at) {
  const size_t bytes = RecordBytes(record.kind);
  const std::lock_guard lock(mutex_);
  Buffer* buffer = still_to_drop_ ? nullptr : BufferWithRoomFor(bytes);
  if (!buffer) {
    if (still_to_drop_) --still_to_drop_;
    ++dropped_;
    return;
  }
  buffer->records.push_back(record);
  buffer->used += bytes;
  buffer->complete_at = std::max(buffer->complete_at, complete_at);
}

bool Buffers::Buffer::HasRoomFor(size_t bytes) const {
  return !is_full && used + bytes <= size && (max_records == 0 || records.size() < max_records);
}

Buffers::Buffer* Buffers::BufferWithRoomFor(size_t bytes) {
  if (!held_.empty()) {
    if (held_.back().HasRoomFor(bytes)) return &held_.back();
    held_.back().is_full = true;
  }
  if (!request_) return nullptr;
  Buffer& buffer = held_.emplace_back();
  const ScopedValue in_callback(is_in_buffer_callback, true);
  request_(&buffer.memory, &buffer.size, &buffer.max_records);
  if (!buffer.memory || buffer.size == 0) AbortForMisuse("a buffer request was declined");
  if (reinterpret_cast<uintptr_t>(buffer.memory) % ACTIVITY_RECORD_ALIGNMENT != 0)
    AbortForMisuse("a buffer is not aligned to 8 bytes");
  buffer.records.reserve(buffer.size / sizeof(Record));
  return buffer.HasRoomFor(bytes) ? &buffer : nullptr;
}

CUptiResult Buffers::Flush(bool forced) {
  if (is_in_buffer_callback) AbortForMisuse("a flush from a buffer callback");
  if (const std::lock_guard lock(mutex_); !complete_) return CUPTI_ERROR_INVALID_OPERATION;
  Deliver(forced ? Selection::kAll : Selection::kComplete);
  return CUPTI_SUCCESS;
}

void Buffers::Deliver(Selection selection) {
  const std::lock_guard delivering(delivery_mutex_);
  std::unique_lock lock(mutex_);
  const uint64_t now = Now();
  std::list<Buffer> ready;
  for (auto next = held_.begin(); next != held_.end();) {
    const auto buffer = next++;
    const bool is_due = buffer->is_full || selection == Selection::kComplete;
    if (selection == Selection::kAll || (is_due && buffer->complete_at <= now))
      ready.splice(ready.end(), held_, buffer);
  }
  const CUpti_BuffersCallbackCompleteFunc complete = complete_;
  ClientClock clock = clock_;
  lock.unlock();

  if (ready.empty()) return;
  clock.Calibrate();
  const ScopedValue in_callback(is_in_buffer_callback, true);
  for (Buffer& buffer : ready) {
    Write(buffer, now, clock);
    complete(nullptr, 0, buffer.memory, buffer.size, buffer.used);
  }
}

void Buffers::Write(Buffer& buffer, uint64_t now, const ClientClock& clock) {
  std::vector<Record*> order;
  order.reserve(buffer.records.size());
  for (Record& record : buffer.records) order.push_back(&record);
  std::shuffle(order.begin(), order.end(), shuffler_);
  // The one order that clients rely on: an external id comes before the records that it explains.
  std::partition(order.begin(), order.end(), [](const Record* record) {
    return record->kind == CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION;
  });
  uint8_t* next = buffer.memory;
  for (Record* record : order) {
    SettleTimes(*record, now, clock);
    const size_t bytes = RecordBytes(record->kind);
    std::memcpy(next, record, bytes);
    next += bytes;
  }
}

void Buffers::DeliverInBackground() {
  sigset_t all_signals;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_BLOCK, &all_signals, nullptr);
  pthread_setname_np(pthread_self(), "cupti-stand-in");
  while (true) {
    SleepUntil(Now() + kDeliveryPeriod);
    Deliver(Selection::kFullAndComplete);
  }
}

}  // namespace cuda_stand_in
