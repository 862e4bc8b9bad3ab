#include "record/op_picker.h"

#include <algorithm>

namespace torchtrace {

OpPicker::OpPicker(LoadedFile file) : file_(std::move(file)), is_in_use_(plan().ops.size()) {
  for (const PlannedOp& op : plan().ops) {
    first_guard_ = std::min(first_guard_, op.guard.value_or(first_guard_));
    last_guard_ = std::max(last_guard_, op.guard.value_or(0));
  }
  Reset();
}

void OpPicker::Reset() {
  left_ = plan().ops.size();
  is_probed_.assign(left_, false);
  waiting_in_use_ = std::count(is_in_use_.begin(), is_in_use_.end(), true);
}

bool OpPicker::Look(const ProcessMemory& memory) {
  constexpr uint64_t kWidestSpread = 16 << 20;
  if (left_ == 0) return false;
  std::string_view guards;
  if (last_guard_ - first_guard_ < kWidestSpread)
    guards = memory.Read(file_.bias + first_guard_, last_guard_ - first_guard_ + 1, guards_);
  waiting_in_use_ = 0;
  for (size_t i = 0; i < is_in_use_.size(); ++i) {
    const std::optional<uint64_t> guard = plan().ops[i].guard;
    // One whose guard cannot be read may be in use.
    const bool has_run =
        !guard || *guard - first_guard_ >= guards.size() || guards[*guard - first_guard_] != 0;
    waiting_in_use_ += has_run && !is_probed_[i] ? 1 : 0;
    is_in_use_[i] = has_run;
  }
  return waiting_in_use_ > 0;
}

std::vector<size_t> OpPicker::Waiting(bool only_in_use, size_t most) const {
  std::vector<size_t> ops;
  for (size_t i = 0; i < is_probed_.size() && ops.size() < most; ++i) {
    if (!is_probed_[i] && (is_in_use_[i] || !only_in_use)) ops.push_back(i);
  }
  return ops;
}

Sites OpPicker::Take(const std::vector<size_t>& ops) {
  Sites sites;
  for (const size_t i : ops) {
    const PlannedOp& op = plan().ops[i];
    is_probed_[i] = true;
    waiting_in_use_ -= is_in_use_[i] ? 1 : 0;
    sites[Probe::kOpEnter].push_back(op.entry);
    sites[Probe::kOpExit].insert(sites[Probe::kOpExit].end(), op.exits.begin(), op.exits.end());
  }
  left_ -= ops.size();
  return sites;
}

}  // namespace torchtrace
