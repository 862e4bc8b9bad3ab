// What a capture says of each process's memory apart from its tensors.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/open_ops.h"

namespace torchtrace {

// The backward nodes that one place in the program has made.
struct NodeSite {
  uint64_t made = 0;
  uint64_t evaluated = 0;
  uint64_t made_last = 0;  // No other followed before the next backward pass or model call.
};

struct ProcessHistory {
  ProcessStart process;
  std::vector<HostMemory> samples;  // In order. A long recording's are thinned evenly.
  std::optional<HeapUsage> heap;    // The latest.
  std::optional<OutOfMemory> kill;
  std::map<ContextId, NodeSite> node_sites;
};

// What had become resident when it was last looked at.
std::span<const StackShare> LatestStacks(const ProcessHistory& history);

class HostHistory {
 public:
  // `ops` must have had the record already.
  void Consume(const Record& record, OpenOps& ops);

  std::vector<ProcessHistory> Take() &&;
  // Null if it is unknown.
  ProcessHistory* Find(ProcessId id);
  void Forget(ProcessId id);

 private:
  void Add(const HostMemory& sample);
  void On(const OpEnter& enter);

  std::map<ProcessId, ProcessHistory> processes_;
  absl::flat_hash_map<ThreadId, NodeSite*> latest_nodes_;
};

}  // namespace torchtrace
