#include "target/known_symbols.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "target/op_names.h"

namespace torchtrace {
namespace {

struct Pattern {
  Known known;
  std::string_view text;
  bool is_prefix = false;  // Where the parameters differ between versions.
};

constexpr std::array kPatterns = std::to_array<Pattern>({
    {Known::kLoaderHook, "_dl_debug_state"},
    {Known::kBeginCatch, "__cxa_begin_catch"},
    {Known::kReporterNew, "_ZN3c1025ProfiledCPUMemoryReporter3NewEPvm"},
    {Known::kReporterDelete, "_ZN3c1025ProfiledCPUMemoryReporter6DeleteEPv"},
    {Known::kAllocCpu, "_ZN3c109alloc_cpuEm"},
    {Known::kFreeCpu, "_ZN3c108free_cpuEPv"},
    {Known::kDimCustom, "_ZNK3c1010TensorImpl10dim_customEv"},
    {Known::kNumelCustom, "_ZNK3c1010TensorImpl12numel_customEv"},
    {Known::kUndefinedTensor, "_ZN3c1019UndefinedTensorImpl10_singletonE"},
    {Known::kAutogradVtable, "_ZTVN5torch8autograd12AutogradMetaE"},
    {Known::kSetRequiresGrad, "_ZN3c1010TensorImpl17set_requires_gradEb"},
    {Known::kReportMemory, "_ZN3c1027reportMemoryUsageToProfilerEPvl", true},
    {Known::kReportOutOfMemory, "_ZN3c1027reportOutOfMemoryToProfilerEl", true},
    {Known::kMakeExternalTensor, "_ZN2at11TensorMaker11make_tensorEv"},
    {Known::kMakeExternalPointer, "_ZN3c1029InefficientStdFunctionContext11makeDataPtrEPv", true},
    {Known::kPythonTensorClass, "THPVariableClass"},
    {Known::kCallBoxed, "_ZNK3c1010Dispatcher9callBoxedERKNS_14OperatorHandleEPSt6vector", true},
    {Known::kProcessGroupMethod, "_ZN4c10d12ProcessGroup", true},
    {Known::kEvaluateFunction,
     "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeE",
     true},
    {Known::kNodeCall, "_ZN5torch8autograd4NodeclEOSt6vectorIN2at6TensorE", true},
    {Known::kSetGradientEdge,
     "_ZN5torch8autograd4impl17set_gradient_edgeERKN2at6TensorENS0_4EdgeE"},
    {Known::kFunctionApply, "_Z17THPFunction_applyP7_object", true},
    {Known::kFunctionApply, "_ZN12_GLOBAL__N_117THPFunction_applyEP7_object", true},
    {Known::kFunctionApply, "_ZN12_GLOBAL__N_1L17THPFunction_applyEP7_object", true},
    {Known::kPythonNodeName, "_ZNK5torch8autograd6PyNode4name", true},
    {Known::kPythonNodeVtable, "_ZTVN5torch8autograd6PyNodeE"},
    {Known::kLabelEnter, "_ZN5torch8autograd8profiler25record_function_enter_newERK", true},
    {Known::kLabelMade, "_ZN2at14RecordFunctionC1ENS_11RecordScopeE"},
    {Known::kLabelEnd, "_ZN2at14RecordFunction3endEv"},
    {Known::kRegionEnter, "_pytorch_record_function_enter"},
    {Known::kRegionExit, "_pytorch_record_function_exit"},
    {Known::kKernel, "kernel"},
    {Known::kKernelModule, "PyInit_kernel"},
    {Known::kKernelWrapper, "_ZL9kernel_pyP7_object", true},
    {Known::kCuda, "cudaLaunchKernel"},
    {Known::kCuda, "cuLaunchKernel"},
    {Known::kCuda, "InitializeInjection"},
    {Known::kTrackMemory, "PyTraceMalloc_Track"},
    {Known::kUntrackMemory, "PyTraceMalloc_Untrack"},
    {Known::kMalloc, "malloc"},
    {Known::kJemalloc, "mallctl"},
    {Known::kTcmalloc, "tc_malloc"},
    {Known::kMimalloc, "mi_malloc"},
    {Known::kPythonRuntime, "_PyRuntime"},
    {Known::kPythonInitialize, "Py_Initialize"},
    {Known::kPythonVersion, "Py_Version"},
    {Known::kPythonNewRef, "Py_NewRef"},
});

bool Matches(const Pattern& pattern, std::string_view name) {
  // Two characters first, since this runs for each pattern on half a million names.
  const size_t last = pattern.text.size() - 1;
  if (name.size() <= last || name[last] != pattern.text[last] || name[5] != pattern.text[5])
    return false;
  if (!pattern.is_prefix) return name == pattern.text;
  if (!name.starts_with(pattern.text)) return false;
  // A dot marks a part or a copy that the compiler made, whose parameters may be others.
  const size_t dot = name.find('.');
  if (dot == std::string_view::npos) return true;
  const std::string_view suffix = name.substr(dot);
  return pattern.known == Known::kCallBoxed && suffix.find(".cold") == std::string_view::npos &&
         (suffix.starts_with(".isra") || suffix.starts_with(".constprop"));
}

bool IsData(Known known) {
  return known == Known::kUndefinedTensor || known == Known::kAutogradVtable ||
         known == Known::kPythonTensorClass || known == Known::kPythonNodeVtable ||
         known == Known::kPythonRuntime || known == Known::kPythonVersion;
}

bool GainsCode(std::string_view function) {
  constexpr std::array<std::string_view, 10> kPrefixes = {
      "dlopen", "dlmopen", "exec",        "fexecve", "fork",
      "vfork",  "clone",   "posix_spawn", "system",  "popen"};
  return std::any_of(kPrefixes.begin(), kPrefixes.end(),
                     [&](std::string_view prefix) { return function.starts_with(prefix); });
}

}  // namespace

KnownSymbols::KnownSymbols(const ElfFile& file, SymbolSearch search) {
  const bool is_main_executable = search == SymbolSearch::kMainExecutable;
  file.ForEachSymbol(SymbolTable::kDynamic, [&](const Symbol& symbol) { Note(symbol); });
  can_gain_code_ |=
      is_main_executable && !imports_anything_;  // Linked statically: there is no telling.
  if (search == SymbolSearch::kExportsAlone) return;
  // Unexported symbols are searched only where they are likely to matter.
  constexpr size_t kLargestExtension = size_t{256} << 20;
  if (is_main_executable || found_.contains(Known::kOpCall) ||
      found_.contains(Known::kKernelModule) ||
      (dispatches_ops_ && file.size() < kLargestExtension)) {
    file.ForEachSymbol(SymbolTable::kFull, [&](const Symbol& symbol) { Note(symbol); });
  }
}

void KnownSymbols::Note(const Symbol& symbol) {
  if (!symbol.is_defined) {
    imports_anything_ |= !symbol.name.empty();
    can_gain_code_ |= GainsCode(symbol.name);
    dispatches_ops_ |= symbol.name.starts_with("_ZN2at27getStepCallbacksUnlessEmpty");
    return;
  }
  if (symbol.is_function && OpOfCallSymbol(symbol.name))
    found_[Known::kOpCall].emplace(symbol.address, symbol);
  for (const Pattern& pattern : kPatterns) {
    if (Matches(pattern, symbol.name) && symbol.is_function != IsData(pattern.known))
      found_[pattern.known].emplace(symbol.address, symbol);
  }
}

std::vector<Symbol> KnownSymbols::All(Known known) const {
  std::vector<Symbol> symbols;
  if (const auto found = found_.find(known); found != found_.end()) {
    for (const auto& [address, symbol] : found->second) symbols.push_back(symbol);
  }
  return symbols;
}

const Symbol* KnownSymbols::First(Known known) const {
  const auto found = found_.find(known);
  return found != found_.end() ? &found->second.begin()->second : nullptr;
}

}  // namespace torchtrace
