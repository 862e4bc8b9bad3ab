#include "record/probe_plan.h"

#include "bpf/events.h"
#include "record/op_sites.h"
#include "target/torch_layout.h"

namespace torchtrace {
namespace {

class Planner {
 public:
  Planner(const ElfFile& file, const KnownSymbols& symbols, Disassembler& disassembler,
          Interner& names, CallTable& calls, ProbePlan& plan)
      : file_(file),
        symbols_(symbols),
        disassembler_(disassembler),
        names_(names),
        calls_(calls),
        plan_(plan) {}

  absl::Status Plan() {
    AddEntries(Probe::kLibraryLoad, Known::kLoaderHook);
    AddEntries(Probe::kCatch, Known::kBeginCatch);
    AddAllocator();
    AddOtherStorages();
    AddEntries(Probe::kArrayMade, Known::kTrackMemory);
    AddEntries(Probe::kArrayFreed, Known::kUntrackMemory);
    TT_RETURN_IF_ERROR(AddOps());
    AddOtherDispatch();
    AddAutograd();
    AddLabels();
    AddCompiledCode();
    return absl::OkStatus();
  }

 private:
  void Add(Probe probe, const ProbeSite& site, uint32_t payload = 0) {
    if (const std::optional<uint64_t> offset = file_.FileOffsetOf(site.address))
      GroupOf(probe, payload)[probe].push_back({*offset, payload});
  }

  Sites& GroupOf(Probe probe, uint32_t payload) {
    if (probe == Probe::kLibraryLoad) return plan_.loader;
    if (probe == Probe::kArrayMade || probe == Probe::kArrayFreed) return plan_.arrays;
    return probe == Probe::kStorageBirth && payload == kBirthRefused ? plan_.lasting : plan_.sites;
  }

  bool AddOp(const OpSites& op) {
    const NameId name = names_.Intern(op.name);
    calls_.NameOp(op.symbol, name);
    const std::optional<uint32_t> call = op.sites.ok() ? calls_.Add({name, op.plan}) : std::nullopt;
    if (!call) return false;
    const auto site_of = [&](const ProbeSite& site) {
      return Site{file_.FileOffsetOf(site.address).value_or(0), *call};
    };
    PlannedOp& planned = plan_.ops.emplace_back(PlannedOp{site_of(op.sites->entry), {}, op.guard});
    for (const ProbeSite& exit : op.sites->exits) planned.exits.push_back(site_of(exit));
    return true;
  }

  void AddEntries(Probe probe, Known known, uint32_t payload = 0) {
    for (const Symbol& function : symbols_.All(known)) AddEntry(probe, function.address, payload);
  }

  void AddEntry(Probe probe, uint64_t function, uint32_t payload = 0) {
    const auto code = [&](uint64_t address) { return file_.BytesAt(address); };
    const auto site = FindEntrySite(disassembler_, code, function);
    if (site.ok()) Add(probe, *site, payload);
  }

  bool AddCall(std::string_view name, const CallPlan& plan,
               const absl::StatusOr<FunctionSites>& sites) {
    const std::optional<uint32_t> call =
        sites.ok() ? calls_.Add({names_.Intern(name), plan}) : std::nullopt;
    if (!call) return false;
    Add(Probe::kOpEnter, sites->entry, *call);
    for (const ProbeSite& exit : sites->exits) Add(Probe::kOpExit, exit, *call);
    return true;
  }

  absl::StatusOr<FunctionSites> SitesOf(const Symbol& function,
                                        ExitsAt exits = ExitsAt::kEndOfWork) {
    return FindFunctionSites(disassembler_, file_, function, exits);
  }

  // `rows` says what the user will lack if this fails, or if the file has no such function though
  // it is `expected` to.
  void AddCalls(Known known, std::string_view name, const CallPlan& plan, const char* rows,
                bool expected) {
    if (expected && symbols_.First(known) == nullptr) plan_.missing_rows.insert(rows);
    for (const Symbol& function : symbols_.All(known)) {
      CallPlan fitted = plan;
      // The compiler's copies of callBoxed have dropped its unused `this`.
      if (function.name.find('.') != std::string_view::npos) --fitted.subject_slot;
      if (!AddCall(name, fitted, SitesOf(function))) plan_.missing_rows.insert(rows);
    }
  }

  void AddAllocator() {
    const auto is_called = [&](Known known) {
      const Symbol* function = symbols_.First(known);
      return function != nullptr && file_.HasDynamicRelocationFor(function->name);
    };
    // The reporter is told both address and size, so it needs no probe on a return.
    if (is_called(Known::kReporterNew) && is_called(Known::kReporterDelete)) {
      AddEntries(Probe::kStorageBirth, Known::kReporterNew, kBirthReported);
      AddEntries(Probe::kReporterDelete, Known::kReporterDelete);
      return;
    }
    const Symbol* alloc = symbols_.First(Known::kAllocCpu);
    if (alloc == nullptr || symbols_.First(Known::kFreeCpu) == nullptr) return;
    const absl::StatusOr<FunctionSites> sites = SitesOf(*alloc, ExitsAt::kReturns);
    if (!sites.ok()) return;
    Add(Probe::kStorageBirth, sites->entry, kBirthRequested);
    for (const ProbeSite& site : sites->exits) Add(Probe::kAllocCpuReturn, site);
    AddEntries(Probe::kFreeCpu, Known::kFreeCpu);
  }

  void AddOtherStorages() {
    AddEntries(Probe::kStorageBirth, Known::kReportMemory, kBirthMapped);
    AddEntries(Probe::kStorageBirth, Known::kReportOutOfMemory, kBirthRefused);
    AddEntries(Probe::kStorageBirth, Known::kSetRequiresGrad, kBirthRequiresGrad);
    if (plan_.layout.external_deleter && plan_.layout.tensor_sizes)
      AddEntry(Probe::kExternalFree, *plan_.layout.external_deleter);
    for (const Symbol& function : symbols_.All(Known::kMakeExternalTensor)) {
      const absl::StatusOr<FunctionSites> sites = SitesOf(function);
      if (!sites.ok()) continue;
      Add(Probe::kStorageBirth, sites->entry, kBirthExternalBegins);
      for (const ProbeSite& exit : sites->exits)
        Add(Probe::kStorageBirth, exit, kBirthExternalEnds);
    }
  }

  absl::Status AddOps() {
    if (symbols_.First(Known::kOpCall) == nullptr) return absl::OkStatus();
    TT_ASSIGN_OR_RETURN(const std::vector<OpSites> ops,
                        FindOpSites(file_, symbols_.All(Known::kOpCall)));
    for (const OpSites& op : ops) {
      if (!AddOp(op)) {
        plan_.unprobed_ops.push_back(op.name);
        continue;
      }
      plan_.op_names.insert(op.name);
      plan_.exit_sites += op.sites->exits.size();
      for (const ProbeSite& exit : op.sites->exits)
        plan_.emulated_exit_sites += exit.emulated ? 1 : 0;
    }
    return absl::OkStatus();
  }

  void AddOtherDispatch() {
    AddCalls(Known::kCallBoxed, "(boxed op)", {.kind = kCallBoxed, .subject_slot = 1},
             "torch.ops calls and custom ops", plan_.has_ops());
    // A collective has the dispatcher inlined in a method that looks the op up by name.
    for (const Symbol& method : symbols_.All(Known::kProcessGroupMethod)) {
      const std::optional<std::string> name =
          FindStringUsedBy(disassembler_, file_, method, "c10d::");
      if (name && !AddCall(*name, {.kind = kCallOp, .argument_count = kUnknownArgumentCount},
                           SitesOf(method))) {
        plan_.unprobed_ops.push_back(*name);
      }
    }
  }

  void AddAutograd() {
    constexpr const char* kRows = "backward nodes";
    AddCalls(Known::kEvaluateFunction, "autograd::engine::evaluate_function",
             {.kind = kCallEvaluate, .subject_slot = 2}, kRows, plan_.has_ops());
    AddCalls(Known::kNodeCall, "(backward node)", {.kind = kCallNode, .subject_slot = 1}, kRows,
             plan_.has_ops());
    AddCalls(Known::kFunctionApply, "(autograd.Function)", {.kind = kCallFunction},
             "autograd.Function", symbols_.First(Known::kPythonNodeVtable) != nullptr);
    AddEntries(Probe::kNodeMade, Known::kSetGradientEdge);
  }

  void AddLabels() {
    const bool has_all = symbols_.First(Known::kLabelEnter) != nullptr &&
                         symbols_.First(Known::kLabelMade) != nullptr &&
                         symbols_.First(Known::kLabelEnd) != nullptr;
    const auto call =
        has_all ? calls_.Add({names_.Intern("(label)"), {.kind = kCallLabel, .subject_slot = 1}})
                : std::nullopt;
    if (call) {
      AddEntries(Probe::kOpEnter, Known::kLabelEnter, *call);
      AddEntries(Probe::kLabelMade, Known::kLabelMade);
      AddEntries(Probe::kLabelEnd, Known::kLabelEnd);
    } else if (plan_.has_ops()) {
      plan_.missing_rows.insert("labels");
    }
  }

  void AddCompiledCode() {
    if (symbols_.First(Known::kRegionExit) != nullptr) {
      if (const auto call =
              calls_.Add({names_.Intern("Torch-Compiled Region"), {.kind = kCallRegion}})) {
        AddEntries(Probe::kOpEnter, Known::kRegionEnter, *call);
        AddEntries(Probe::kSpanEnd, Known::kRegionExit, kSpanCompiledRegion);
      }
    }
    // The kernel's Python wrapper is probed, since the kernel itself is vector code, which not
    // every disassembler can follow, nor every Linux single-step.
    if (symbols_.First(Known::kKernelModule) == nullptr ||
        symbols_.First(Known::kKernel) == nullptr)
      return;
    const Symbol* wrapper = symbols_.First(Known::kKernelWrapper);
    const ExitsAt exits =
        file_.HasDynamicRelocationFor("kernel") ? ExitsAt::kEndOfWork : ExitsAt::kReturns;
    if (wrapper == nullptr ||
        !AddCall("(Inductor kernel)", {.kind = kCallKernel}, SitesOf(*wrapper, exits))) {
      plan_.missing_rows.insert("a compiled kernel");
    }
  }

  const ElfFile& file_;
  const KnownSymbols& symbols_;
  Disassembler& disassembler_;
  Interner& names_;
  CallTable& calls_;
  ProbePlan& plan_;
};

}  // namespace

absl::StatusOr<ProbePlan> PlanProbes(UniqueFd file, std::string path, bool is_main_executable,
                                     Interner& names, CallTable& calls) {
  TT_ASSIGN_OR_RETURN(const ElfFile elf, ElfFile::Open(file.get()));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Disassembler> disassembler, Disassembler::Create());
  const KnownSymbols symbols(
      elf, is_main_executable ? SymbolSearch::kMainExecutable : SymbolSearch::kLibrary);
  ProbePlan plan{.path = std::move(path),
                 .segments = elf.segments(),
                 .layout = LayoutOf(elf, symbols, *disassembler),
                 .can_gain_code = symbols.can_gain_code()};
  TT_RETURN_IF_ERROR(Planner(elf, symbols, *disassembler, names, calls, plan).Plan());
  if (symbols.First(Known::kMalloc) != nullptr)
    plan.heap = PlanHeapProbes(elf, *disassembler, is_main_executable);
  if (symbols.First(Known::kCuda) != nullptr)
    plan.gpu = PlanGpuProbes(elf, *disassembler, names, calls);
  if (plan.has_sites()) plan.file = std::move(file);
  return plan;
}

}  // namespace torchtrace
