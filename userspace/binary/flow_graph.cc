#include "binary/flow_graph.h"

#include <fmt/format.h>

#include "absl/container/flat_hash_map.h"

namespace torchtrace {
namespace {

constexpr size_t kMaxInstructions = 20'000;
// How far cold code is followed from where the body entered it.
constexpr uint64_t kColdReachBytes = 512;

absl::Status Unsupported(std::string_view what, uint64_t address) {
  return Problem(absl::StatusCode::kUnimplemented, fmt::format("{} at {:#x}", what, address));
}

class GraphBuilder {
 public:
  GraphBuilder(Disassembler& disassembler, CodeReader code, AddressRange function)
      : disassembler_(disassembler), code_(code), function_(function) {}

  absl::StatusOr<FlowGraph> Build() && {
    TT_RETURN_IF_ERROR(Reach(function_.start, {}, std::nullopt));
    for (uint32_t node = 0; node < graph_.size(); ++node) {
      if (graph_.size() > kMaxInstructions) return Unsupported("too much code", function_.start);
      TT_RETURN_IF_ERROR(Expand(node));
    }
    return std::move(graph_);
  }

 private:
  // How a path came to be outside the body.
  struct Excursion {
    uint64_t entered_at = 0;
    // A call there may never return, so what follows it may be unrelated code.
    bool passed_call = false;
  };

  absl::Status Expand(uint32_t node) {
    const Instruction instruction = graph_[node].instruction;
    const bool in_body = graph_[node].in_body;
    Excursion excursion = in_body ? Excursion{.entered_at = instruction.target} : excursions_[node];
    const Flow flow = instruction.flow;
    if (flow == Flow::kIndirectJump && in_body) return ReachEveryReturn(node);
    if (flow == Flow::kIndirectJump || (flow == Flow::kReturn && !in_body)) {
      if (excursion.passed_call) return absl::OkStatus();
      return Unsupported("a tail call", instruction.address);
    }
    if (flow == Flow::kJump || flow == Flow::kBranch) {
      TT_RETURN_IF_ERROR(Reach(instruction.target, excursion, node));
    }
    const bool falls_through = flow == Flow::kNext || flow == Flow::kCall || flow == Flow::kBranch;
    if (!falls_through || in_body != function_.Contains(instruction.next())) {
      return absl::OkStatus();
    }
    if (flow == Flow::kCall && FollowsStackGuardCheck(node)) return absl::OkStatus();
    excursion.passed_call |= flow == Flow::kCall;
    return Reach(instruction.next(), excursion, node);
  }

  // A switch may go anywhere in the body. Compilers keep no data there, so it can be read through.
  absl::Status ReachEveryReturn(uint32_t from) {
    for (uint64_t address = function_.start; function_.Contains(address);) {
      const std::optional<Instruction> instruction = disassembler_.Decode(code_(address), address);
      if (!instruction) return Unsupported("an unknown instruction", address);
      if (instruction->flow == Flow::kReturn) TT_RETURN_IF_ERROR(Reach(address, {}, from));
      address = instruction->next();
    }
    return absl::OkStatus();
  }

  // A call there is __stack_chk_fail, which never returns. Falling through it would join the
  // function's tail to whatever block comes next, and make the tail look like a loop.
  bool FollowsStackGuardCheck(uint32_t node) const {
    if (graph_[node].predecessors.empty()) return false;
    const FlowNode& branch = graph_[graph_[node].predecessors[0]];
    return branch.instruction.flow == Flow::kBranch && !branch.predecessors.empty() &&
           graph_[branch.predecessors[0]].instruction.reads_stack_guard;
  }

  absl::Status Reach(uint64_t address, Excursion excursion, std::optional<uint32_t> from) {
    const bool in_body = function_.Contains(address);
    const AddressRange nearby{excursion.entered_at - kColdReachBytes, 2 * kColdReachBytes};
    if (!in_body && !nearby.Contains(address)) return absl::OkStatus();
    auto known = nodes_.find(address);
    if (known == nodes_.end()) {
      const std::optional<Instruction> instruction = disassembler_.Decode(code_(address), address);
      if (!instruction) {
        return in_body ? Unsupported("an unknown instruction", address) : absl::OkStatus();
      }
      known = nodes_.emplace(address, static_cast<uint32_t>(graph_.size())).first;
      FlowNode& node = graph_.emplace_back();
      node.instruction = *instruction;
      node.in_body = in_body;
      excursions_.push_back(excursion);
    }
    if (from) {
      graph_[*from].successors.push_back(known->second);
      graph_[known->second].predecessors.push_back(*from);
    }
    return absl::OkStatus();
  }

  Disassembler& disassembler_;
  CodeReader code_;
  AddressRange function_;
  FlowGraph graph_;
  std::vector<Excursion> excursions_;  // Parallel to graph_.
  absl::flat_hash_map<uint64_t, uint32_t> nodes_;
};

}  // namespace

absl::StatusOr<FlowGraph> BuildFlowGraph(Disassembler& disassembler, CodeReader code,
                                         AddressRange function) {
  if (function.size == 0) return Unsupported("a function of unknown size", function.start);
  return GraphBuilder(disassembler, code, function).Build();
}

}  // namespace torchtrace
