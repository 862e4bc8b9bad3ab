// Finds the entry and the exits of each of libtorch's ops, and where its tensors are passed.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "binary/elf_file.h"
#include "binary/probe_sites.h"
#include "bpf/settings.h"

namespace torchtrace {

struct FunctionSites {
  ProbeSite entry;
  std::vector<ProbeSite> exits;
};

enum class ExitsAt { kEndOfWork, kAfterAllCalls, kReturns };

absl::StatusOr<FunctionSites> FindFunctionSites(Disassembler& disassembler, const ElfFile& file,
                                                const Symbol& function,
                                                ExitsAt exits = ExitsAt::kEndOfWork);

struct OpSites {
  std::string name;
  CallPlan plan;
  absl::StatusOr<FunctionSites> sites;
  std::optional<uint64_t> guard;  // See FindGuard.
  std::string symbol;             // NAME of at::_ops::NAME::call.
};

// `calls` are the file's at::_ops::NAME::call functions. Hidden ops are left out.
absl::StatusOr<std::vector<OpSites>> FindOpSites(const ElfFile& file,
                                                 const std::vector<Symbol>& calls);

}  // namespace torchtrace
