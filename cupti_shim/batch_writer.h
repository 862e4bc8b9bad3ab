// Packs entries into batches and hands each to the tracer.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cupti_shim/wire.h"

namespace torchtrace::shim {

// One serves one of CUPTI's buffers, on the stack of whichever thread completes it.
class BatchWriter {
 public:
  BatchWriter() = default;
  BatchWriter(const BatchWriter&) = delete;
  BatchWriter& operator=(const BatchWriter&) = delete;
  ~BatchWriter() { Send(); }

  // Returns the name's key, and adds the name unless this writer has.
  uint64_t AddName(const char* name);
  void AddWork(const wire::Work& work);

 private:
  static constexpr int kKeySlotBits = 10;

  std::byte* Reserve(size_t bytes);
  void Send();

  size_t used_ = 0;
  // By hash. A collision only means that a name is sent again.
  uint64_t added_keys_[1 << kKeySlotBits] = {};
  alignas(8) std::byte batch_[wire::kMaxBatchBytes];
};

}  // namespace torchtrace::shim
