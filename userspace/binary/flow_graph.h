// The control-flow graph of one function, an instruction to a node.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "base/status.h"
#include "binary/processor.h"

namespace torchtrace {

// Gives the bytes from an address on, or none.
using CodeReader = absl::FunctionRef<std::string_view(uint64_t address)>;

struct AddressRange {
  uint64_t start = 0;
  uint64_t size = 0;

  bool Contains(uint64_t address) const { return address - start < size; }
};

struct FlowNode {
  Instruction instruction;
  // False in a cold part, whose bounds no symbol gives: such a node may be a neighbour's code.
  bool in_body = false;
  bool has_unknown_targets = false;  // Its successors are then every return.
  absl::InlinedVector<uint32_t, 2> successors;
  absl::InlinedVector<uint32_t, 2> predecessors;

  bool returns() const { return in_body && instruction.flow == Flow::kReturn; }
};

// Node 0 is the entry. Paths that only an exception takes are absent.
using FlowGraph = std::vector<FlowNode>;

// Fails if the function makes a direct tail call, by which it leaves with no return.
absl::StatusOr<FlowGraph> BuildFlowGraph(Disassembler& disassembler, CodeReader code,
                                         AddressRange function);

}  // namespace torchtrace
