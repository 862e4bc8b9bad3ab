#include "cupti_shim/activities.h"

#include <unistd.h>

#include "cupti_shim/decoder.h"
#include "cupti_shim/markers.h"
#include "cupti_shim/waiting.h"

namespace torchtrace::shim {
namespace {

constexpr CUpti_ActivityKind kKinds[] = {
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_SYNCHRONIZATION};

}  // namespace

CUptiResult Activities::Enable() {
  instance_ = this;
  seems_replaced_ = false;
  if (const CUptiResult error =
          cupti_.register_buffer_callbacks(OnBufferRequested, OnBufferCompleted)) {
    return error;
  }
  TakeDropped();  // They are from before this collection.
  delivering_process_ = getpid();
  for (const CUpti_ActivityKind kind : kKinds) {
    if (const CUptiResult error = cupti_.enable_activity(kind)) {
      delivering_process_ = 0;
      Disable();
      return error;
    }
  }
  return CUPTI_SUCCESS;
}

void Activities::Flush() {
  cupti_.flush(0);
  // Forcing loses only the times of unfinished work, where an empty pool loses whole records.
  if (pool_.CountOut(pool_.last_loan()) > BufferPool::kMaxBuffers / 2) {
    cupti_.flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  }
}

void Activities::Drain(int limit_ms) {
  // A launch reserves its record, so the queued work has ended once these loans are back.
  const uint64_t last_loan = pool_.last_loan();
  const auto all_is_back = [&] { return pool_.CountOut(last_loan) == 0 && !calls_.has_launched(); };
  WaitUntil(limit_ms, [&] {
    cupti_.flush(0);
    return all_is_back() || !IsProbed(torchtrace_shim_batch);
  });
  cupti_.flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  delivering_process_ = 0;
  seems_replaced_ = !all_is_back();
  last_loan_when_drained_ = pool_.last_loan();
}

uint64_t Activities::TakeDropped() {
  size_t dropped = 0;
  if (cupti_.take_dropped(nullptr, 0, &dropped) != CUPTI_SUCCESS) dropped = 0;
  return dropped + unreadable_.exchange(0);
}

bool Activities::DisableUnlessReplaced() {
  if (seems_replaced_) {
    pool_.AbandonLoans();
    pool_.FreeUnused();
    return false;
  }
  Disable();
  return true;
}

void Activities::DisableIfLeftToNobody() {
  if (!seems_replaced_ || pool_.last_loan() == last_loan_when_drained_) return;
  seems_replaced_ = false;
  Disable();
}

void Activities::Disable() {
  for (const CUpti_ActivityKind kind : kKinds) cupti_.disable_activity(kind);
  // The next client must not be handed the shim's buffers.
  cupti_.flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  pool_.FreeUnused();
}

void Activities::OnBufferRequested(uint8_t** buffer, size_t* bytes, size_t* max_records) {
  const std::span<uint8_t> loan = instance_.load()->pool_.Lend();
  *buffer = loan.data();
  *bytes = loan.size();
  *max_records = 0;  // As many as fit.
}

void Activities::OnBufferCompleted(CUcontext /*context*/, uint32_t /*stream*/, uint8_t* buffer,
                                   size_t /*bytes*/, size_t valid_bytes) {
  Activities& self = *instance_;
  if (self.delivering_process_ == getpid() && IsProbed(torchtrace_shim_batch) &&
      !DeliverRecords(self.cupti_, buffer, valid_bytes)) {
    ++self.unreadable_;
  }
  self.calls_.ForgetLaunches();
  self.pool_.TakeBack(buffer);
}

}  // namespace torchtrace::shim
