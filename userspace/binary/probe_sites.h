// Where to put uprobes so that a function's entry and exit are each seen once. Return probes are
// not an option: they replace the return address, which aborts a process that throws through it.
#pragma once

#include <cstdint>
#include <set>
#include <vector>

#include "base/status.h"
#include "binary/elf_file.h"
#include "binary/flow_graph.h"

namespace torchtrace {

struct ProbeSite {
  uint64_t address = 0;
  bool emulated = false;

  bool operator==(const ProbeSite&) const = default;
};

// The arguments and the stack pointer are still as the caller left them there.
absl::StatusOr<ProbeSite> FindEntrySite(Disassembler& disassembler, CodeReader code,
                                        uint64_t function);

// The byte that tells whether a function's local static has been set up, and so whether the
// function has ever run. It is the static flag that the function reads before its first branch.
std::optional<uint64_t> FindGuard(Disassembler& disassembler, std::string_view code,
                                  uint64_t address);

// For a function whose work is a call that every returning path makes. Each returning path passes
// exactly one of the sites, after that call. They are emulated instructions where possible.
absl::StatusOr<std::vector<ProbeSite>> FindExitSites(const FlowGraph& graph);

// For a function of which nothing is known: the sites lie after the last call of each path.
absl::StatusOr<std::vector<ProbeSite>> FindSitesAfterAllCalls(const FlowGraph& graph);

// The return instructions themselves, where the result is in its register.
absl::StatusOr<std::vector<ProbeSite>> FindReturnSites(const FlowGraph& graph);

struct ReachableEnds {
  std::set<uint64_t> returns;
  std::set<uint64_t> jumps_out;  // To a function that the loader chooses, such as memset.
};

// Every instruction that the function may leave by, those of the functions that it jumps to
// included. Some may be other functions', so a probe there must check its stack pointer.
ReachableEnds FindReachableEnds(Disassembler& disassembler, const ElfFile& file,
                                AddressRange function);

}  // namespace torchtrace
