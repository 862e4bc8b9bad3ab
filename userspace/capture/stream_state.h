// What a reader must be told in order to start in the middle of a record stream.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "capture/record_codec.h"
#include "capture/records.h"

namespace torchtrace {

class StreamState {
 public:
  void Update(const Record& record);

  // Appends the records that rebuild this state as of `time`.
  void Restate(Nanos time, RecordEncoder& encoder) const;

 private:
  struct Process {
    ProcessStart start;
    std::set<Source> sources_on;
    std::optional<CpuAllowance> allowance;
    std::map<uint32_t, std::string> thread_names;
    // A few breakdowns from all its life, so that a ring still shows slow growth.
    std::vector<HostMemory> history;
  };

  void Remember(const HostMemory& host);
  std::vector<OpEnter>& OpenOpsOf(ThreadId thread);
  void ForgetOpenOps(ProcessId process);

  std::optional<CaptureInfo> info_;
  std::set<std::string> notices_;
  std::map<ProcessId, Process> processes_;
  absl::flat_hash_map<ThreadId, std::vector<OpEnter>> open_ops_;
  std::pair<const ThreadId, std::vector<OpEnter>>* last_open_ = nullptr;
};

}  // namespace torchtrace
