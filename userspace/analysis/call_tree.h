// Calls added up by their path: Python frames, then the labels and ops around an op, then the op.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "analysis/call.h"
#include "analysis/call_sums.h"
#include "analysis/describe.h"
#include "analysis/metric.h"
#include "analysis/op_chains.h"
#include "analysis/replay.h"

namespace torchtrace {

struct CallTree {
  struct Frame {
    std::string name;                  // An op's or a label's, or "path:line:function".
    std::optional<SourceLine> source;  // Set for a Python frame.
    OpKind kind = OpKind::kOperator;   // Of any other.
    bool is_native = false;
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

// A tree while paths are added to it in any order. Frames that read the same are one frame.
class GrowingTree {
 public:
  GrowingTree(const Definitions& definitions, const OpChains& chains)
      : definitions_(definitions), chains_(chains) {}

  // The root is node 0.
  size_t NodeOf(StackId stack, ChainId chain, size_t root = 0);
  size_t Child(size_t parent, const CallTree::Frame& frame);
  // A frame that is no call, in brackets.
  size_t Note(size_t parent, std::string_view words) {
    return Child(parent, {.name = "[" + std::string(words) + "]", .kind = OpKind::kLabel});
  }
  CallTree::Node& operator[](size_t index) { return branches_[index].node; }

  void MoveInto(CallTree& tree) &&;

 private:
  struct Branch {
    CallTree::Node node;
    std::map<std::string_view, size_t> children;  // The keys point into frame_indices_.
  };

  size_t NodeOfStack(StackId stack, size_t root);

  const Definitions& definitions_;
  const OpChains& chains_;
  std::vector<CallTree::Frame> frames_{{.name = "all"}};
  std::map<std::string, size_t> frame_indices_;
  std::vector<Branch> branches_{1};
  absl::flat_hash_map<std::pair<size_t, StackId>, size_t> stack_nodes_;
};

class CallTreeBuilder final : public RecordSink, private CallObserver {
 public:
  explicit CallTreeBuilder(Scope scope = {}) : replay_(*this, std::move(scope)) {}

  void Consume(const Record& record) override { replay_.Consume(record); }

  // For Metric::kGpu the leaves are kernels, and the calls counted are theirs.
  CallTree Build(Metric metric = Metric::kCpu) const;

 private:
  void OnCall(const Call& call, Callers callers) override;
  void OnOutsideOps(ThreadId thread, const Usage& usage) override;
  void OnGpuWork(const GpuWork& work, const Launcher* launch, bool in_scope) override;

  void OnSample(const Sample& sample, const StackFacts& facts, bool in_window) override;
  void OnStretch(ProcessId process, Nanos end, Stretch stretch) override {
    sums_.EndStretch(process, end, stretch);
  }
  void OnScaling(ProcessId process, const Scaling& scaling, const TimeSplit& time) override;
  void OnThreadName(const ThreadName& name) override { thread_names_[name.thread] = name.name; }
  void AddSamples(Metric metric, GrowingTree& tree) const;

  Replay replay_;
  OpChains chains_;
  ScaledSums<std::pair<StackId, ChainId>> sums_;
  absl::flat_hash_map<std::tuple<StackId, ChainId, NameId>, CallSums> gpu_work_;
  // By the thread's name and the stack. The activity is kOps for all running time.
  std::map<std::tuple<std::string, StackId, Activity>, Nanos> samples_;
  absl::flat_hash_map<ThreadId, std::string> thread_names_;
  CallTree beside_nodes_;
};

}  // namespace torchtrace
