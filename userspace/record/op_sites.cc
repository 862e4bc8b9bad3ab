#include "record/op_sites.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "target/op_names.h"

namespace torchtrace {
namespace {

constexpr unsigned kMaxThreads = 4;

absl::StatusOr<FunctionSites> SitesOf(Disassembler& disassembler, const ElfFile& file,
                                      const Symbol& function) {
  const auto code = [&](uint64_t address) { return file.BytesAt(address); };
  FunctionSites sites;
  TT_ASSIGN_OR_RETURN(sites.entry, FindEntrySite(disassembler, code, function.address));
  TT_ASSIGN_OR_RETURN(const FlowGraph graph,
                      BuildFlowGraph(disassembler, code, {function.address, function.size}));
  TT_ASSIGN_OR_RETURN(sites.exits, FindExitSites(graph));
  return sites;
}

}  // namespace

absl::StatusOr<std::vector<OpSites>> FindOpSites(const ElfFile& file,
                                                 const std::vector<Symbol>& calls) {
  const OpSchemas schemas(file.SectionBytes(".rodata"));
  std::vector<OpSites> ops;
  std::vector<Symbol> functions;
  for (const Symbol& call : calls) {
    const std::string op(OpOfCallSymbol(call.name).value_or(""));
    // With no schema the overload cannot be split off, so the name does not pose as an aten:: one.
    std::string name = schemas.NameOf(op).value_or("at::_ops::" + op);
    if (IsHiddenOp(name)) continue;
    ops.push_back({std::move(name), FunctionSites{}});
    functions.push_back(call);
  }

  std::vector<std::unique_ptr<Disassembler>> disassemblers(
      std::clamp(std::thread::hardware_concurrency(), 1U, kMaxThreads));
  for (auto& disassembler : disassemblers) {
    TT_ASSIGN_OR_RETURN(disassembler, Disassembler::Create());
  }
  std::atomic<size_t> next = 0;
  std::vector<std::thread> threads;
  threads.reserve(disassemblers.size());
  for (auto& disassembler : disassemblers) {
    threads.emplace_back([&] {
      for (size_t i = next++; i < ops.size(); i = next++) {
        ops[i].sites = SitesOf(*disassembler, file, functions[i]);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  return ops;
}

}  // namespace torchtrace
