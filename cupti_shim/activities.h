// CUPTI's activity API: collects the records of what ran on the devices.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "cupti_shim/api_calls.h"
#include "cupti_shim/buffer_pool.h"
#include "cupti_shim/cupti_library.h"

namespace torchtrace::shim {

// A process has one at most, as CUPTI passes its buffer callbacks no argument of the client's.
class Activities {
 public:
  constexpr Activities(const Cupti& cupti, ApiCalls& calls) : cupti_(cupti), calls_(calls) {}

  CUptiResult Enable();
  // Delivers the buffers whose work has ended.
  void Flush();
  // Waits up to `limit_ms` for the work that is queued, delivers all that is left, and after that
  // nothing.
  void Drain(int limit_ms);
  // The records lost since the last call.
  uint64_t TakeDropped();

  // Follows Drain. Leaves the kinds enabled, and returns false, if another client seems to have
  // replaced the buffer callbacks and so to be collecting them.
  bool DisableUnlessReplaced();
  // Disables the kinds after all if a buffer callback has since shown that there is no such client.
  void DisableIfLeftToNobody();

  bool has_lent_buffer() const { return pool_.last_loan() > 0; }

 private:
  static void OnBufferRequested(uint8_t** buffer, size_t* bytes, size_t* max_records);
  static void OnBufferCompleted(CUcontext context, uint32_t stream, uint8_t* buffer, size_t bytes,
                                size_t valid_bytes);
  void Disable();

  static inline std::atomic<Activities*> instance_ = nullptr;

  const Cupti& cupti_;
  ApiCalls& calls_;
  BufferPool pool_;
  std::atomic<pid_t> delivering_process_ = 0;
  std::atomic<uint64_t> unreadable_ = 0;
  bool seems_replaced_ = false;
  uint64_t last_loan_when_drained_ = 0;
};

}  // namespace torchtrace::shim
