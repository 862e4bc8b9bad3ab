#include "record/gpu_sites.h"

#include <set>

#include "bpf/events.h"
#include "cupti_shim/wire.h"
#include "record/op_sites.h"

namespace torchtrace {
namespace {

std::optional<BirthSite> PinningSiteOf(std::string_view function) {
  if (function == "cudaHostAlloc" || function == "cudaMallocHost") return kBirthPinningNew;
  if (function == "cudaHostRegister") return kBirthPinningGiven;
  if (function == "cudaFreeHost" || function == "cudaHostUnregister") return kBirthUnpinning;
  return std::nullopt;
}

class GpuPlanner {
 public:
  GpuPlanner(const ElfFile& file, Disassembler& disassembler, Interner& names, CallTable& calls)
      : file_(file), disassembler_(disassembler), names_(names), calls_(calls) {}

  GpuPlan Plan() && {
    std::set<uint64_t> seen;  // Some names are aliases.
    file_.ForEachSymbol(SymbolTable::kDynamic, [&](const Symbol& function) {
      if (!function.is_function || !function.is_defined) return;
      plan_.is_driver |= function.name == "cuLaunchKernel";
      AddMarker(function);
      if (wire::KindOfCall(function.name) == wire::CallKind::kNone ||
          !seen.insert(function.address).second)
        return;
      AddCall(function);
      AddPinning(function);
    });
    return std::move(plan_);
  }

 private:
  void Add(Sites& sites, Probe probe, uint64_t address, uint32_t payload = 0) const {
    if (const std::optional<uint64_t> offset = file_.FileOffsetOf(address))
      sites[probe].push_back({*offset, payload});
  }

  std::optional<ProbeSite> EntryOf(const Symbol& function) const {
    const auto code = [&](uint64_t address) { return file_.BytesAt(address); };
    const absl::StatusOr<ProbeSite> entry = FindEntrySite(disassembler_, code, function.address);
    return entry.ok() ? std::optional(*entry) : std::nullopt;
  }

  void AddMarker(const Symbol& marker) {
    if (marker.name == wire::kBatchSymbol)
      Add(plan_.shim_batches, Probe::kShimBatch, marker.address);
    if (marker.name == wire::kCallEndsSymbol)
      Add(plan_.shim_calls, Probe::kSpanEnd, marker.address, kSpanMarkedGpuCall);
    // These two are never called, so any program serves.
    if (marker.name == wire::kCollectSymbol)
      Add(plan_.shim_collect, Probe::kSpanEnd, marker.address, kSpanMarkedGpuCall);
    if (marker.name == wire::kFinalizeSymbol)
      Add(plan_.shim_finalize, Probe::kSpanEnd, marker.address, kSpanMarkedGpuCall);
    if (marker.name != wire::kCallBeginsSymbol) return;
    if (const auto call = calls_.Add({names_.Intern("(CUDA call)"), {.kind = kCallGpuMarker}}))
      Add(plan_.shim_calls, Probe::kOpEnter, marker.address, *call);
  }

  void AddCall(const Symbol& function) {
    const NameId name = names_.Intern(function.name);
    const absl::StatusOr<FunctionSites> sites =
        FindFunctionSites(disassembler_, file_, function, ExitsAt::kAfterAllCalls);
    if (sites.ok()) {
      const std::optional<uint32_t> call = calls_.Add({name, {.kind = kCallGpu}});
      if (!call) return;
      Add(plan_.calls, Probe::kOpEnter, sites->entry.address, *call);
      for (const ProbeSite& exit : sites->exits)
        Add(plan_.calls, Probe::kOpExit, exit.address, *call);
      return;
    }
    // It ends in a jump. The runtime's lead to functions that are probed, and the driver's do not.
    if (function.name.find("cuda") != std::string_view::npos ||
        wire::KindOfCall(function.name) != wire::CallKind::kLaunch)
      return;
    const std::optional<ProbeSite> entry = EntryOf(function);
    const std::optional<uint32_t> call = calls_.Add({name, {.kind = kCallGpuEntry}});
    if (entry && call) Add(plan_.calls, Probe::kOpEnter, entry->address, *call);
  }

  void AddPinning(const Symbol& function) {
    const std::optional<BirthSite> site = PinningSiteOf(function.name);
    const std::optional<ProbeSite> entry = site ? EntryOf(function) : std::nullopt;
    if (!site || !entry) return;
    Add(plan_.pinning, Probe::kStorageBirth, entry->address, *site);
    if (*site == kBirthUnpinning) return;
    const auto sites = FindFunctionSites(disassembler_, file_, function, ExitsAt::kReturns);
    if (!sites.ok()) return;
    for (const ProbeSite& exit : sites->exits)
      Add(plan_.pinning, Probe::kStorageBirth, exit.address, kBirthPinningEnds);
  }

  const ElfFile& file_;
  Disassembler& disassembler_;
  Interner& names_;
  CallTable& calls_;
  GpuPlan plan_;
};

}  // namespace

GpuPlan PlanGpuProbes(const ElfFile& file, Disassembler& disassembler, Interner& names,
                      CallTable& calls) {
  return GpuPlanner(file, disassembler, names, calls).Plan();
}

}  // namespace torchtrace
