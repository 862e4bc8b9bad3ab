// Tells which op is the first of a call of an outermost module, from stacks alone.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "record/python_stacks.h"

namespace torchtrace {

// For one thread. If something ran outside the module, or it is called from elsewhere, the call is
// plainly new. Otherwise it is new when it is back at the earliest place at which it has been seen.
class ModuleCalls {
 public:
  // Give it each op that Python calls. It marks the op if that starts a call.
  void OnOp(const PythonStack& stack, OpEnter& op) {
    const bool is_first = !std::exchange(has_seen_op_, true);
    const auto root =
        std::find_if(stack.begin(), stack.end(), [](auto& frame) { return frame.calls_module; });
    // A dataset's transforms are modules too, and are called for each sample.
    if (root == stack.end() || root->loads_data) {
      module_ = 0;
      return;
    }
    place_.clear();
    for (auto frame = root; frame != stack.end(); ++frame) place_.push_back(frame->progress);
    // One line can make several ops, of which only the first starts the call.
    const uint64_t instruction = stack.back().raw.position;
    const bool goes_on =
        std::exchange(at_first_place_, place_ == first_place_) && instruction > instruction_;
    instruction_ = instruction;
    const bool is_back =
        place_ < first_place_ || (at_first_place_ && op.name == first_op_ && !goes_on);
    const bool is_same_call_site = root->raw.first_local == module_ && root->stack == caller_;
    if (is_same_call_site && !is_back) return;
    op.starts_module = root->outermost_module;
    // The first op that is seen lies anywhere, and even one call goes back, as in f(g(x)).
    op.revises_start = start_is_a_guess_ && is_same_call_site && place_ < first_place_;
    start_is_a_guess_ = is_first || op.revises_start;
    module_ = root->raw.first_local;
    caller_ = root->stack;
    first_place_ = place_;
    first_op_ = op.name;
    at_first_place_ = true;
  }

 private:
  bool has_seen_op_ = false;
  bool start_is_a_guess_ = false;
  uint64_t module_ = 0;
  StackId caller_ = StackId::kNone;
  NameId first_op_ = NameId::kNone;
  std::vector<uint32_t> first_place_;
  std::vector<uint32_t> place_;
  // Of the previous op.
  bool at_first_place_ = false;
  uint64_t instruction_ = 0;
};

}  // namespace torchtrace
