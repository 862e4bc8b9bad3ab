#include "cupti_shim/buffer_pool.h"

#include <algorithm>
#include <cstdlib>

namespace torchtrace::shim {

bool BufferPool::Slot::Claim(uint64_t new_loan) {
  uint64_t free = 0;
  return loan == free && loan.compare_exchange_strong(free, new_loan);
}

std::span<uint8_t> BufferPool::Lend() {
  const uint64_t loan = ++last_loan_;
  for (Slot& slot : slots_) {
    if (!slot.Claim(loan)) continue;
    if (slot.buffer == nullptr) slot.buffer = static_cast<uint8_t*>(malloc(kBufferBytes));
    if (uint8_t* buffer = slot.buffer) return {buffer, kBufferBytes};
    slot.loan = 0;
    break;
  }
  return too_small_;
}

void BufferPool::TakeBack(const uint8_t* buffer) {
  if (buffer == nullptr) return;
  Slot* slot = std::ranges::find_if(slots_, [&](const Slot& s) { return s.buffer == buffer; });
  if (slot != std::end(slots_)) slot->loan = 0;
}

size_t BufferPool::CountOut(uint64_t last_loan) const {
  return std::ranges::count_if(slots_, [&](const Slot& slot) {
    const uint64_t loan = slot.loan;
    return loan != 0 && loan <= last_loan;
  });
}

void BufferPool::FreeUnused() {
  for (Slot& slot : slots_) {
    if (slot.buffer == nullptr || !slot.Claim(UINT64_MAX)) continue;
    free(slot.buffer.exchange(nullptr));
    slot.loan = 0;
  }
}

void BufferPool::AbandonLoans() {
  // The slot is released only after its buffer is gone, so the buffer is never lent twice.
  for (Slot& slot : slots_) {
    uint64_t loan = slot.loan;
    if (loan == 0 || slot.buffer.exchange(nullptr) == nullptr) continue;
    slot.loan.compare_exchange_strong(loan, 0);
  }
}

}  // namespace torchtrace::shim
