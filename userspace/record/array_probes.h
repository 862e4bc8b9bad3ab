// One process's probes on numpy's arrays. An array often takes pages that a tensor touched first,
// and only these then give its line, so they stay in between windows for as long as they are cheap.
#pragma once

#include "record/attacher.h"
#include "record/probe_context.h"

namespace torchtrace {

class ArrayProbes {
 public:
  ArrayProbes(ProbeContext& context, ProcessId id) : context_(context), id_(id) {}
  ArrayProbes(const ArrayProbes&) = delete;
  ArrayProbes& operator=(const ArrayProbes&) = delete;
  ~ArrayProbes() { context_.closer.Close(std::move(links_)); }

  // Does nothing once they are dear: each window must then put them in.
  absl::Status Attach(const ProbePlan& plan, const Attacher& attacher);
  bool are_dear() const { return are_dear_; }
  void Tend(Nanos now);

 private:
  ProbeContext& context_;
  ProcessId id_;
  Links links_;
  bool are_dear_ = false;
  uint64_t hits_ = 0;
  RecentCosts costs_;
};

}  // namespace torchtrace
