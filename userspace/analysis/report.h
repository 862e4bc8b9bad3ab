// The op table and what must be said beside it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/call_stack.h"
#include "analysis/replay.h"
#include "capture/records.h"

namespace torchtrace {

struct OpRow {
  std::string name;
  uint64_t count = 0;
  uint64_t exceptions = 0;
  Usage total;
  Usage self;

  Nanos AverageTime() const {
    return count > 0 ? static_cast<Nanos>(static_cast<uint64_t>(total.time) / count) : 0;
  }
};

struct Report {
  std::vector<OpRow> ops;
  // Calls that the recording saw only a part of. They are kept out of `ops`, so that a row's
  // figures divided by its count are true averages.
  std::vector<OpRow> partial_ops;
  Usage outside_ops;
  bool estimated = false;
  Coverage coverage;
};

// A live recording and a capture file both go through this, so they print the same.
class ReportBuilder final : public RecordSink, private CallObserver {
 public:
  void Consume(const Record& record) override { replay_.Consume(record); }

  // Rows are in order of name.
  Report Build() const;

 private:
  using Rows = absl::flat_hash_map<NameId, OpRow>;

  void OnCall(const Call& call) override;
  void OnOutsideOps(ThreadId thread, const Usage& usage) override;
  std::vector<OpRow> Named(const Rows& rows) const;

  Replay replay_{*this};
  Rows whole_;
  Rows partial_;
  Usage outside_ops_;
  bool estimated_ = false;
};

}  // namespace torchtrace
