#include "binary/probe_sites.h"

#include <algorithm>
#include <span>

namespace torchtrace {
namespace {

using Nodes = std::vector<uint32_t>;
using NodeSet = std::vector<bool>;  // Indexed by node.

enum class Direction { kForward, kBackward };

// The nodes that can be reached from `starts`. A node for which `stops` holds is reached but not
// passed.
template <typename Stops>
NodeSet Reachable(const FlowGraph& graph, std::span<const uint32_t> starts, Direction direction,
                  Stops stops) {
  NodeSet reached(graph.size());
  Nodes pending(starts.begin(), starts.end());
  while (!pending.empty()) {
    const uint32_t node = pending.back();
    pending.pop_back();
    if (reached[node]) continue;
    reached[node] = true;
    if (stops(node)) continue;
    const auto& next =
        direction == Direction::kForward ? graph[node].successors : graph[node].predecessors;
    pending.insert(pending.end(), next.begin(), next.end());
  }
  return reached;
}

bool Has(const Nodes& nodes, uint32_t node) {
  return std::find(nodes.begin(), nodes.end(), node) != nodes.end();
}

bool AnyIn(const Nodes& nodes, const NodeSet& set) {
  return std::any_of(nodes.begin(), nodes.end(), [&](uint32_t node) { return set[node]; });
}

Nodes ReturnsOf(const FlowGraph& graph) {
  Nodes returns;
  for (uint32_t node = 0; node < graph.size(); ++node) {
    if (graph[node].returns()) returns.push_back(node);
  }
  return returns;
}

std::vector<ProbeSite> ToSites(const FlowGraph& graph, const Nodes& nodes) {
  std::vector<ProbeSite> sites;
  for (const uint32_t node : nodes) {
    sites.push_back({graph[node].instruction.address, graph[node].instruction.emulated});
  }
  std::sort(sites.begin(), sites.end(),
            [](const ProbeSite& a, const ProbeSite& b) { return a.address < b.address; });
  return sites;
}

class ExitFinder {
 public:
  explicit ExitFinder(const FlowGraph& graph) : graph_(graph), returns_(ReturnsOf(graph)) {}

  Nodes Find(bool after_all_calls) const {
    const auto is_blind = [](const FlowNode& node) { return node.has_unknown_targets; };
    if (std::any_of(graph_.begin(), graph_.end(), is_blind)) return returns_;
    Nodes candidates = Candidates();
    if (after_all_calls) {
      const NodeSet before_call = BeforeReturningCalls();
      std::erase_if(candidates, [&](uint32_t node) { return before_call[node]; });
    }
    for (const uint32_t candidate : candidates) {
      if (Covers({candidate})) return {candidate};
    }
    // The compiler copied the function's tail, so each copy needs a site.
    const Nodes sites = FirstOnEachPath(candidates);
    return AnyIn(sites, After(sites)) ? returns_ : sites;
  }

 private:
  // Every returning path makes the call that does the work. So an instruction from which some
  // path returns with no further call lies after it, and the call itself need not be told from
  // the destructors around it.
  Nodes Candidates() const {
    const NodeSet past_work = Reachable(graph_, returns_, Direction::kBackward, [&](uint32_t node) {
      return graph_[node].instruction.flow == Flow::kCall;
    });
    Nodes candidates;
    if (past_work[0] && graph_[0].instruction.flow != Flow::kCall) return candidates;  // No work.
    for (uint32_t node = 0; node < graph_.size(); ++node) {
      const bool usable =
          past_work[node] && graph_[node].in_body && graph_[node].instruction.emulated;
      if (usable && !After({node})[node]) candidates.push_back(node);
    }
    return candidates;
  }

  NodeSet BeforeReturningCalls() const {
    const auto never = [](uint32_t) { return false; };
    const NodeSet returning = Reachable(graph_, returns_, Direction::kBackward, never);
    Nodes calls;
    for (uint32_t node = 0; node < graph_.size(); ++node) {
      if (returning[node] && graph_[node].instruction.flow == Flow::kCall) calls.push_back(node);
    }
    return Reachable(graph_, calls, Direction::kBackward, never);
  }

  // The first candidate, or else the return, on each path, less those that others make needless.
  Nodes FirstOnEachPath(Nodes candidates) const {
    candidates.insert(candidates.end(), returns_.begin(), returns_.end());
    const NodeSet reached = ReachedBefore(candidates);
    Nodes sites;
    std::copy_if(candidates.begin(), candidates.end(), std::back_inserter(sites),
                 [&](uint32_t node) { return reached[node]; });
    for (const uint32_t site : Nodes(sites)) {
      Nodes others = sites;
      std::erase(others, site);
      if (Covers(others)) sites = std::move(others);
    }
    return sites;
  }

  // Whether every returning path passes one of `sites`.
  bool Covers(const Nodes& sites) const {
    const NodeSet reached = ReachedBefore(sites);
    return std::all_of(returns_.begin(), returns_.end(),
                       [&](uint32_t node) { return !reached[node] || Has(sites, node); });
  }

  NodeSet ReachedBefore(const Nodes& sites) const {
    return Reachable(graph_, Nodes{0}, Direction::kForward,
                     [&](uint32_t node) { return Has(sites, node); });
  }

  NodeSet After(const Nodes& sites) const {
    Nodes starts;
    for (const uint32_t site : sites) {
      starts.insert(starts.end(), graph_[site].successors.begin(), graph_[site].successors.end());
    }
    return Reachable(graph_, starts, Direction::kForward, [](uint32_t) { return false; });
  }

  const FlowGraph& graph_;
  Nodes returns_;
};

}  // namespace

absl::StatusOr<ProbeSite> FindEntrySite(Disassembler& disassembler, CodeReader code,
                                        uint64_t function) {
  std::optional<Instruction> first = disassembler.Decode(code(function), function);
  // Nothing that a probe reads has changed yet at the instruction after these.
  for (int skipped = 0; first && first->is_inert && skipped < 3; ++skipped) {
    first = disassembler.Decode(code(first->next()), first->next());
  }
  if (!first) return Problem(absl::StatusCode::kUnimplemented, "an unknown first instruction");
  return ProbeSite{first->address, first->emulated};
}

std::optional<uint64_t> FindGuard(Disassembler& disassembler, std::string_view code,
                                  uint64_t address) {
  constexpr size_t kReach = 400;
  size_t size = 0;
  for (std::optional<Instruction> next;
       size < kReach && (next = disassembler.Decode(code.substr(size), address + size));) {
    size += next->size;
    if (next->flow != Flow::kNext) break;
  }
  for (const MemoryUse& use : disassembler.FindMemoryUses(code.substr(0, size), address)) {
    if (use.kind == MemoryUse::kReadsStaticFlag) return use.value;
  }
  return std::nullopt;
}

absl::StatusOr<std::vector<ProbeSite>> FindExitSites(const FlowGraph& graph) {
  TT_RETURN_IF_ERROR(FindReturnSites(graph).status());
  return ToSites(graph, ExitFinder(graph).Find(false));
}

absl::StatusOr<std::vector<ProbeSite>> FindSitesAfterAllCalls(const FlowGraph& graph) {
  TT_RETURN_IF_ERROR(FindReturnSites(graph).status());
  return ToSites(graph, ExitFinder(graph).Find(true));
}

absl::StatusOr<std::vector<ProbeSite>> FindReturnSites(const FlowGraph& graph) {
  const Nodes returns = ReturnsOf(graph);
  if (returns.empty()) return Problem(absl::StatusCode::kUnimplemented, "no return instruction");
  return ToSites(graph, returns);
}

ReachableEnds FindReachableEnds(Disassembler& disassembler, const ElfFile& file,
                                AddressRange function) {
  constexpr size_t kMaxInstructions = 100'000;
  ReachableEnds ends;
  std::set<uint64_t> seen;
  uint64_t last_jump = 0;  // Its target is looked at next.
  for (std::vector<uint64_t> pending = {function.start};
       !pending.empty() && seen.size() < kMaxInstructions;) {
    const uint64_t address = pending.back();
    pending.pop_back();
    const std::string_view code = file.BytesAt(address);
    const auto instruction =
        seen.insert(address).second ? disassembler.Decode(code, address) : std::nullopt;
    if (!instruction) continue;
    const Flow flow = instruction->flow;
    if (flow == Flow::kReturn) ends.returns.insert(address);
    if (flow == Flow::kBranch) pending.push_back(instruction->target);
    const std::optional<uint64_t> slot = Disassembler::SlotOfJump(code, address);
    if (const auto callee = slot ? file.FunctionInSlot(*slot) : std::nullopt) {
      pending.push_back(callee->address);
    } else if (slot) {
      // Not the stub itself, which every call of that function passes.
      ends.jumps_out.insert(function.Contains(address) ? address : last_jump);
      seen.erase(address);
    }
    // Within its own body every instruction is taken, which covers the cases of a switch.
    const bool goes_on = flow == Flow::kNext || flow == Flow::kCall || flow == Flow::kBranch;
    if (function.Contains(address) ? function.Contains(instruction->next()) : goes_on)
      pending.push_back(instruction->next());
    if (flow == Flow::kJump) {
      last_jump = address;
      pending.push_back(instruction->target);
    }
  }
  return ends;
}

}  // namespace torchtrace
