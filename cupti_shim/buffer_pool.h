// The buffers that CUPTI writes its records to.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

namespace torchtrace::shim {

// Takes no lock: the job's threads borrow from it, and may fork at any time.
class BufferPool {
 public:
  // Small, as CUPTI keeps a buffer until all the work in it has ended.
  static constexpr size_t kBufferBytes = 128 << 10;
  static constexpr size_t kMaxBuffers = 2048;

  // Never empty, since CUPTI before 12.9 crashes on a declined request. With no buffer left it is
  // too small for a record, and CUPTI counts what it drops.
  std::span<uint8_t> Lend();
  // Ignores a buffer that is not this pool's.
  void TakeBack(const uint8_t* buffer);

  // Loans are numbered from 1.
  uint64_t last_loan() const { return last_loan_; }
  // How many of the loans up to that one are still out.
  size_t CountOut(uint64_t last_loan) const;

  void FreeUnused();
  // Forgets the buffers that are out. Another client has them, and may free them.
  void AbandonLoans();

 private:
  struct Slot {
    std::atomic<uint64_t> loan = 0;  // 0 while it is free.
    std::atomic<uint8_t*> buffer = nullptr;

    bool Claim(uint64_t new_loan);
  };

  std::atomic<uint64_t> last_loan_ = 0;
  Slot slots_[kMaxBuffers];
  alignas(8) uint8_t too_small_[8] = {};
};

}  // namespace torchtrace::shim
