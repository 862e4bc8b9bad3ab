#include "binary/flow_graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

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
    if (flow == Flow::kIndirectJump && in_body) return ExpandSwitch(node);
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

  absl::Status ExpandSwitch(uint32_t node) {
    // Compilers keep no data in the body, so it can be read through.
    std::map<uint64_t, Flow> body;
    for (uint64_t address = function_.start; function_.Contains(address);) {
      const std::optional<Instruction> instruction = disassembler_.Decode(code_(address), address);
      if (!instruction || body.size() > kMaxInstructions)
        return Unsupported("an unknown instruction", address);
      body[address] = instruction->flow;
      address = instruction->next();
    }
    const std::set<uint64_t> targets = SwitchTargets(graph_[node].instruction.address);
    const bool known =
        targets.size() > 1 && std::all_of(targets.begin(), targets.end(),
                                          [&](uint64_t target) { return body.contains(target); });
    graph_[node].has_unknown_targets = !known;
    for (const auto& [address, flow] : body) {
      if (known ? targets.contains(address) : flow == Flow::kReturn)
        TT_RETURN_IF_ERROR(Reach(address, {}, node));
    }
    return absl::OkStatus();
  }

  // The table is the last static data whose address was taken before the jump. It ends where the
  // function's next one starts, and what follows its last one leads outside the body.
  std::set<uint64_t> SwitchTargets(uint64_t jump) {
    constexpr uint64_t kMaxTableBytes = 1024;
    const auto addresses_taken = [&](uint64_t size) {
      std::vector<uint64_t> addresses;
      for (const MemoryUse& use :
           disassembler_.FindMemoryUses(code_(function_.start).substr(0, size), function_.start)) {
        if (use.kind == MemoryUse::kTakesAddress) addresses.push_back(use.value);
      }
      return addresses;
    };
    const std::vector<uint64_t> before = addresses_taken(jump - function_.start);
    if (before.empty()) return {};
    const uint64_t table = before.back();
    uint64_t size = kMaxTableBytes;
    for (const uint64_t other : addresses_taken(function_.size)) {
      if (other > table) size = std::min(size, other - table);
    }
    std::set<uint64_t> targets;
    std::string_view entries = code_(table).substr(0, size);
    while (const std::optional<uint64_t> target = Disassembler::TakeSwitchTarget(table, entries)) {
      if (function_.Contains(*target)) targets.insert(*target);
    }
    return targets;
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
