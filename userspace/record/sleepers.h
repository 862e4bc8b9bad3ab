// Samples the threads that sleep for long. The probes see a wait only when it ends, which may be
// never, so these are read from outside.
#pragma once

#include "absl/container/flat_hash_map.h"
#include "record/process_translator.h"

namespace torchtrace {

class Sleepers {
 public:
  bool IsDue(Nanos now) const { return now >= due_; }
  // Call it once the events up to `now` have been translated.
  void Sweep(const TargetInfo& target, ProcessTranslator& translator, Nanos now);

 private:
  struct Sleeper {
    std::string switches;  // It has not run while this stays the same.
    std::optional<StackId> stack;
  };

  absl::flat_hash_map<pid_t, Sleeper> sleepers_;
  Nanos swept_at_ = 0;
  Nanos due_ = 0;
};

}  // namespace torchtrace
