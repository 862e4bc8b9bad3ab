// Records to protobuf bytes and back. Deltas start afresh in each run of records.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "capture/definitions.h"
#include "capture/records.h"

namespace torchtrace {

// About 36 years. No stored time is larger, so sums of a few cannot overflow.
inline constexpr Nanos kMaxTime = Nanos{1} << 60;

struct DeltaState {
  Nanos time = 0;
  ThreadId thread;
  uint64_t op_id = 0;
  uint64_t address = 0;
  ContextId context = ContextId::kNone;
};

class RecordEncoder {
 public:
  explicit RecordEncoder(const Definitions& definitions) : definitions_(definitions) {}

  // Appends `record`, after the definitions that it needs and the run does not have yet.
  void Append(const Record& record);

  size_t size() const { return run_.size(); }

  // Gives the run so far and starts another.
  std::string TakeRun();

 private:
  static constexpr size_t kRecentlyUsed = 2048;

  class Definer;
  template <typename R>
  void Encode(const R& record);

  const Definitions& definitions_;
  absl::flat_hash_set<uint64_t> defined_;                // The record's tag, then the id.
  std::array<uint64_t, kRecentlyUsed> recently_used_{};  // Some of those, which need no hashing.
  DeltaState previous_;
  std::string run_;
  std::string fields_;
};

// Skips records and fields that it does not know.
absl::Status DecodeRun(std::string_view run, RecordSink& sink);

}  // namespace torchtrace
