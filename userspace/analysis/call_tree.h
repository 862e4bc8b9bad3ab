// Calls added up by their path: Python frames, then the labels and ops around an op, then the op.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/call.h"
#include "analysis/describe.h"
#include "analysis/replay.h"

namespace torchtrace {

struct CallTree {
  struct Frame {
    std::string name;                  // An op's or a label's, or "path:line:function".
    std::optional<SourceLine> source;  // Set for a Python frame.
    OpKind kind = OpKind::kOperator;   // Of any other.
  };
  struct Node {
    size_t frame = 0;   // An index into `frames`.
    size_t parent = 0;  // An index into `nodes`.
    size_t depth = 0;
    uint64_t calls = 0;
    Usage self;
    Usage total;
  };

  std::vector<Frame> frames;
  // Depth first, with siblings in order of name. The first is the root, which stands for all.
  std::vector<Node> nodes;
  bool estimated = false;

  // The tree holds what the report's rows do, and so lacks these.
  uint64_t partial_calls = 0;
  Usage in_partial_calls;
  Usage outside_ops;  // Bytes only.

  const Node& root() const { return nodes.front(); }
  // The indices of a node's frame and its ancestors', innermost first and without the root's.
  std::vector<size_t> StackOf(const Node& node) const;
};

class CallTreeBuilder final : public RecordSink, private CallObserver {
 public:
  explicit CallTreeBuilder(Scope scope = {}) : replay_(*this, std::move(scope)) {}

  void Consume(const Record& record) override { replay_.Consume(record); }

  CallTree Build() const;

 private:
  // The innermost of a chain of nested ops. Chain 0 is the empty one.
  struct Chain {
    size_t outer = 0;
    NameId name = NameId::kNone;
    OpKind kind = OpKind::kOperator;
  };
  struct Sums {
    uint64_t calls = 0;
    Usage self;
  };

  void OnCall(const Call& call, Callers callers) override;
  void OnOutsideOps(ThreadId thread, const Usage& usage) override;
  size_t Extend(size_t chain, const OpEnter& op);

  Replay replay_;
  std::vector<Chain> chains_{1};
  absl::flat_hash_map<std::pair<size_t, NameId>, size_t> chain_indices_;
  absl::flat_hash_map<std::pair<StackId, size_t>, Sums> sums_;  // By Python stack and chain.
  CallTree beside_nodes_;
};

}  // namespace torchtrace
