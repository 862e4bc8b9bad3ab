// How much a capture may hold. Each limit is well above what a recorder writes, so only a file that
// was made some other way meets one. docs/limits.md lists them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/status.h"
#include "capture/records.h"

namespace torchtrace {

// Of one field. A recorder cuts a longer text.
inline constexpr size_t kMaxTextBytes = size_t{64} << 10;
inline constexpr size_t kMaxListNumbers = size_t{1} << 18;

// Of what a reader has to remember.
struct ContentLimits {
  size_t definition_bytes = size_t{256} << 20;
  size_t live_processes = 65'536;
  size_t live_threads = 1'000'000;
  size_t notices = 1024;
};

class ContentMeter {
 public:
  explicit ContentMeter(ContentLimits limits = {}) : limits_(limits) {}

  // An error if the record takes the capture past a limit.
  absl::Status Count(const Record& record);

 private:
  template <typename Definition>
  void CountDefinition(const Definition& definition);
  void CountThread(ThreadId thread);
  void Forget(ProcessId process);

  ContentLimits limits_;
  absl::flat_hash_set<uint64_t> definitions_;  // The record's tag, then the id.
  size_t definition_bytes_ = 0;
  absl::flat_hash_map<ProcessId, absl::flat_hash_set<uint32_t>> tids_;
  size_t live_threads_ = 0;
  ThreadId last_thread_;
  absl::flat_hash_set<std::string> notices_;
};

}  // namespace torchtrace
