// Follows the host memory that CUDA locks while a recording runs.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/open_ops.h"

namespace torchtrace {

struct PinnedLine {
  std::string location;  // Empty if it is not known.
  uint64_t bytes = 0;
  uint64_t blocks = 0;
};

struct PinnedMemory {
  uint32_t pid = 0;
  uint64_t bytes = 0;  // At the end.
  uint64_t peak_bytes = 0;
  std::vector<PinnedLine> lines;  // At the end, largest first.
};

class PinnedHistory {
 public:
  // Call it after `ops` has had the record.
  void Consume(const Record& record, OpenOps& ops);

  std::vector<PinnedMemory> Result(const Definitions& definitions) const;

 private:
  struct Process {
    PinnedMemory totals;
    absl::flat_hash_map<uint64_t, std::pair<uint64_t, ContextId>> blocks;  // By address.
  };

  std::map<ProcessId, Process> processes_;
};

}  // namespace torchtrace
