// Tells which op is the first of a call of an outermost module, from stacks alone.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "record/python_stacks.h"

namespace torchtrace {

// For one thread. If something ran outside the module, or it is called from elsewhere, the call is
// plainly new. Otherwise it is new when it is back at the earliest place at which it has been seen.
class ModuleCalls {
 public:
  // Give it each op that Python calls. Returns the module's path if the op starts a call.
  NameId OnOp(const PythonStack& stack, NameId op) {
    const auto root =
        std::find_if(stack.begin(), stack.end(), [](auto& frame) { return frame.calls_module; });
    if (root == stack.end()) {
      module_ = 0;
      return NameId::kNone;
    }
    place_.clear();
    for (auto frame = root; frame != stack.end(); ++frame) place_.push_back(frame->progress);
    // One instruction can make several ops, of which only the first starts the call.
    const bool is_back = place_ < first_place_ || (place_ == first_place_ && op == first_op_);
    if (root->raw.first_local == module_ && root->stack == caller_ && !is_back)
      return NameId::kNone;
    module_ = root->raw.first_local;
    caller_ = root->stack;
    first_place_ = place_;
    first_op_ = op;
    return root->module.path;
  }

 private:
  uint64_t module_ = 0;
  StackId caller_ = StackId::kNone;
  NameId first_op_ = NameId::kNone;
  std::vector<uint64_t> first_place_;
  std::vector<uint64_t> place_;
};

}  // namespace torchtrace
