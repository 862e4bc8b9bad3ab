// The functions that get entry and exit probes. A probe's cookie holds an index into this.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "bpf/settings.h"
#include "capture/records.h"

namespace torchtrace {

struct ProbedCall {
  NameId name = NameId::kNone;  // For the kinds that read a name at entry, the one to fall back on.
  CallPlan plan{};
};

class CallTable {
 public:
  // Equal calls share an index, so each further copy of libtorch adds few. Nothing if it is full.
  std::optional<uint32_t> Add(const ProbedCall& call) {
    std::pair key(call.name,
                  std::string(reinterpret_cast<const char*>(&call.plan), sizeof call.plan));
    if (const auto found = indices_.find(key); found != indices_.end()) return found->second;
    if (calls_.size() == kMaxCallPlans) return std::nullopt;
    calls_.push_back(call);
    return indices_[std::move(key)] = static_cast<uint32_t>(calls_.size() - 1);
  }

  // By NAME of at::_ops::NAME::call, which is how a native stack shows an op.
  void NameOp(const std::string& symbol, NameId name) { op_names_[symbol] = name; }
  // kNone if it gets no rows.
  NameId NameOfOp(const std::string& symbol) const {
    const auto found = op_names_.find(symbol);
    return found != op_names_.end() ? found->second : NameId::kNone;
  }

  const std::vector<ProbedCall>& calls() const { return calls_; }
  const ProbedCall& operator[](uint64_t index) const {
    return calls_[index < calls_.size() ? index : 0];
  }

 private:
  std::vector<ProbedCall> calls_{1};
  absl::flat_hash_map<std::string, NameId> op_names_;
  absl::flat_hash_map<std::pair<NameId, std::string>, uint32_t> indices_;
};

}  // namespace torchtrace
