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
  // Give it each op that Python calls. Returns the module's name if the op starts a call.
  NameId OnOp(const PythonStack& stack, NameId op) {
    const auto root =
        std::find_if(stack.begin(), stack.end(), [](auto& frame) { return frame.calls_module; });
    // A dataset's transforms are modules too, and are called for each sample.
    if (root == stack.end() || root->loads_data) {
      module_ = 0;
      return NameId::kNone;
    }
    place_.clear();
    for (auto frame = root; frame != stack.end(); ++frame) place_.push_back(frame->progress);
    // One line can make several ops, of which only the first starts the call.
    const uint64_t instruction = stack.back().raw.position;
    const bool goes_on =
        std::exchange(at_first_place_, place_ == first_place_) && instruction > instruction_;
    instruction_ = instruction;
    const bool is_back = place_ < first_place_ || (at_first_place_ && op == first_op_ && !goes_on);
    if (root->raw.first_local == module_ && root->stack == caller_ && !is_back)
      return NameId::kNone;
    module_ = root->raw.first_local;
    caller_ = root->stack;
    first_place_ = place_;
    first_op_ = op;
    at_first_place_ = true;
    return root->outermost_module;
  }

 private:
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
