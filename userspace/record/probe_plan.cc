#include "record/probe_plan.h"

#include <algorithm>
#include <array>
#include <optional>

#include "binary/elf_file.h"
#include "binary/probe_sites.h"
#include "record/op_sites.h"
#include "target/op_names.h"

namespace torchtrace {
namespace {

constexpr std::string_view kLoaderHook = "_dl_debug_state";
constexpr std::string_view kBeginCatch = "__cxa_begin_catch";
constexpr std::string_view kReporterNew = "_ZN3c1025ProfiledCPUMemoryReporter3NewEPvm";
constexpr std::string_view kReporterDelete = "_ZN3c1025ProfiledCPUMemoryReporter6DeleteEPv";
constexpr std::string_view kAllocCpu = "_ZN3c109alloc_cpuEm";
constexpr std::string_view kFreeCpu = "_ZN3c108free_cpuEPv";
constexpr std::array kWantedFunctions = {kLoaderHook,     kBeginCatch, kReporterNew,
                                         kReporterDelete, kAllocCpu,   kFreeCpu};

bool GainsCode(std::string_view function) {
  constexpr std::array<std::string_view, 10> kPrefixes = {
      "dlopen", "dlmopen", "exec",        "fexecve", "fork",
      "vfork",  "clone",   "posix_spawn", "system",  "popen"};
  return std::any_of(kPrefixes.begin(), kPrefixes.end(),
                     [&](std::string_view prefix) { return function.starts_with(prefix); });
}

class Planner {
 public:
  Planner(const ElfFile& file, Disassembler& disassembler, ProbePlan& plan)
      : file_(file), disassembler_(disassembler), plan_(plan) {}

  absl::Status Plan(bool is_main_executable, Interner& names) {
    file_.ForEachSymbol(SymbolTable::kDynamic, [&](const Symbol& symbol) { Note(symbol); });
    if (is_main_executable) {
      plan_.can_gain_code |= !imports_anything_;  // Linked statically: there is no telling.
      file_.ForEachSymbol(SymbolTable::kFull, [&](const Symbol& symbol) { Note(symbol); });
    }
    AddEntry(Probe::kLibraryLoad, kLoaderHook);
    AddEntry(Probe::kCatch, kBeginCatch);
    AddAllocator();
    return op_calls_.empty() ? absl::OkStatus() : AddOps(names);
  }

 private:
  void Note(const Symbol& symbol) {
    if (!symbol.is_defined) {
      imports_anything_ |= !symbol.name.empty();
      plan_.can_gain_code |= GainsCode(symbol.name);
    } else if (!symbol.is_function) {
      return;
    } else if (OpOfCallSymbol(symbol.name)) {
      op_calls_.emplace(symbol.address, symbol);
    } else if (std::find(kWantedFunctions.begin(), kWantedFunctions.end(), symbol.name) !=
               kWantedFunctions.end()) {
      functions_.emplace(symbol.name, symbol);
    }
  }

  void Add(Probe probe, const ProbeSite& site, uint32_t payload = 0) {
    if (const std::optional<uint64_t> offset = file_.FileOffsetOf(site.address)) {
      plan_.sites[probe].push_back({*offset, payload});
    }
  }

  void AddEntry(Probe probe, std::string_view function) {
    const auto found = functions_.find(function);
    if (found == functions_.end()) return;
    const auto site = FindEntrySite(disassembler_, code_, found->second.address);
    if (site.ok()) Add(probe, *site);
  }

  void AddAllocator() {
    const auto is_called = [&](std::string_view function) {
      return functions_.contains(function) && file_.HasDynamicRelocationFor(function);
    };
    // The reporter is told both address and size, so it needs no probe on a return.
    if (is_called(kReporterNew) && is_called(kReporterDelete)) {
      AddEntry(Probe::kReporterNew, kReporterNew);
      AddEntry(Probe::kReporterDelete, kReporterDelete);
      return;
    }
    if (!functions_.contains(kAllocCpu) || !functions_.contains(kFreeCpu)) return;
    const Symbol& alloc = functions_.at(kAllocCpu);
    const auto graph = BuildFlowGraph(disassembler_, code_, {alloc.address, alloc.size});
    const auto returns = graph.ok() ? FindReturnSites(*graph) : graph.status();
    if (!returns.ok()) return;
    AddEntry(Probe::kAllocCpu, kAllocCpu);
    for (const ProbeSite& site : *returns) Add(Probe::kAllocCpuReturn, site);
    AddEntry(Probe::kFreeCpu, kFreeCpu);
  }

  absl::Status AddOps(Interner& names) {
    std::vector<Symbol> calls;
    for (const auto& [address, symbol] : op_calls_) calls.push_back(symbol);
    TT_ASSIGN_OR_RETURN(const std::vector<OpSites> ops, FindOpSites(file_, calls));
    for (const OpSites& op : ops) {
      if (!op.sites.ok()) {
        plan_.unprobed_ops.push_back(op.name);
        continue;
      }
      plan_.op_names.insert(op.name);
      const auto name = static_cast<uint32_t>(names.Intern(op.name));
      Add(Probe::kOpEnter, op.sites->entry, name);
      for (const ProbeSite& exit : op.sites->exits) {
        Add(Probe::kOpExit, exit, name);
        plan_.emulated_exit_sites += exit.emulated ? 1 : 0;
      }
    }
    return absl::OkStatus();
  }

  struct Code {
    const ElfFile& file;
    std::string_view operator()(uint64_t address) const { return file.BytesAt(address); }
  };

  const ElfFile& file_;
  const Code code_{file_};
  Disassembler& disassembler_;
  ProbePlan& plan_;
  bool imports_anything_ = false;
  std::map<uint64_t, Symbol> op_calls_;  // By address, since both symbol tables may list one.
  std::map<std::string_view, Symbol> functions_;
};

}  // namespace

absl::StatusOr<ProbePlan> PlanProbes(UniqueFd file, std::string path, bool is_main_executable,
                                     Interner& names) {
  ProbePlan plan{.path = std::move(path)};
  TT_ASSIGN_OR_RETURN(const ElfFile elf, ElfFile::Open(file.get()));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Disassembler> disassembler, Disassembler::Create());
  TT_RETURN_IF_ERROR(Planner(elf, *disassembler, plan).Plan(is_main_executable, names));
  if (!plan.sites.empty()) plan.file = std::move(file);
  return plan;
}

}  // namespace torchtrace
