// One thread's open calls. Functions nest by their stack pointers. Labels are made and ended at
// will, so one that does not nest is split where it overlaps another.
#pragma once

#include <cstdint>
#include <vector>

#include "capture/records.h"

namespace torchtrace {

struct OpenCall {
  OpEnter enter;
  // At entry, where it points at the return address. 0 for a label or a Span.
  uint64_t stack_pointer = 0;
  uint64_t key = 0;     // For a function its index among the calls; for a label its object.
  bool hidden = false;  // It gets no records.
  bool in_backward = false;
  StackId called_from = StackId::kNone;  // The real stack, which a backward op's context is not.
  size_t python_depth = 0;

  bool is_label() const { return stack_pointer == 0; }
};

class OpenCalls {
 public:
  OpenCalls(ThreadId thread, RecordSink& sink, uint64_t& last_op_id)
      : thread_(thread), sink_(sink), last_op_id_(last_op_id) {}

  // Null if there is none.
  const OpenCall* InnermostFunction(bool even_if_hidden) const;
  const OpenCall* InnermostVisible() const;

  const std::vector<OpenCall>& all() const { return calls_; }

  void Open(OpenCall call);
  // Ends the functions whose return address lies below `limit`: their frames are gone.
  void Unwind(uint64_t limit, Nanos time, Ending ending);
  // False if the innermost function is another.
  bool Return(uint64_t key, Nanos time);
  // Ends the innermost label with that key, if there is one. That of a compiled region is 0.
  void EndLabel(uint64_t key, Nanos time);
  // Nothing runs inside a call of CUDA's, so one that the shim marked can only be the innermost.
  void EndMarkedGpuCall(Nanos time, Ending ending) {
    if (!calls_.empty() && calls_.back().enter.correlation) Close(calls_.back(), time, ending);
  }

  // With no records: a Loss has ended them.
  void Forget() { calls_.clear(); }

 private:
  void Enter(OpenCall& call);
  void Close(const OpenCall& call, Nanos time, Ending ending);

  ThreadId thread_;
  RecordSink& sink_;
  uint64_t& last_op_id_;
  std::vector<OpenCall> calls_;
};

}  // namespace torchtrace
