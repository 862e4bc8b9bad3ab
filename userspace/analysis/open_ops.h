// Follows what each thread is in the middle of, for analyses of things that happen inside ops.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/op_chains.h"
#include "capture/definitions.h"

namespace torchtrace {

// The part of a training step. The innermost counts, since a closure runs inside an optimizer.
enum class Phase : uint8_t { kPlain, kLoading, kForward, kBackward, kOptimizer, kZeroGrad };

struct Place {
  ContextId context = ContextId::kNone;
  ChainId chain = ChainId::kEmpty;
  Phase phase = Phase::kPlain;
  // These tell calls apart, and are 0 outside any.
  uint64_t op = 0;  // The outermost op or backward node.
  uint64_t optimizer_step = 0;
};

class OpenOps {
 public:
  // Takes every record, definitions included.
  void Consume(const Record& record);

  // `context` is a record's own, or kNone for the innermost op's.
  Place PlaceOf(ThreadId thread, ContextId context = ContextId::kNone);
  bool IsInStep(uint64_t optimizer_step) const;
  bool IsInCallOf(ProcessId process, std::string_view name) const;

  const Definitions& definitions() const { return definitions_; }
  const OpChains& chains() const { return chains_; }

 private:
  struct OpenOp {
    Place place;
    NameId name;
  };

  void Enter(const OpEnter& enter);
  void MoveTo(ContextId context, Place& place);
  bool LoadsData(ContextId context);
  void Forget(ProcessId process);

  Definitions definitions_;
  OpChains chains_;
  uint64_t call_count_ = 0;
  absl::flat_hash_map<ThreadId, std::vector<OpenOp>> threads_;
  absl::flat_hash_map<ContextId, bool> loads_data_;
};

}  // namespace torchtrace
