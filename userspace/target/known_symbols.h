// The symbols that torchtrace looks for in a file.
#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "binary/elf_file.h"

namespace torchtrace {

enum class Known : uint8_t {
  kOpCall,
  kLoaderHook,
  kBeginCatch,
  kReporterNew,
  kReporterDelete,
  kAllocCpu,
  kFreeCpu,
  kDimCustom,
  kNumelCustom,
  kUndefinedTensor,
  kAutogradVtable,
  kSetRequiresGrad,
  kReportMemory,
  kReportOutOfMemory,
  kMakeExternalTensor,
  kMakeExternalPointer,
  kPythonTensorClass,
  kCallBoxed,
  kProcessGroupMethod,
  kEvaluateFunction,
  kNodeCall,
  kSetGradientEdge,
  kFunctionApply,
  kPythonNodeName,
  kPythonNodeVtable,
  kLabelEnter,
  kLabelMade,
  kLabelEnd,
  kRegionEnter,
  kRegionExit,
  kKernel,
  kKernelModule,
  kKernelWrapper,
  kCuda,  // Its runtime, its driver or the shim.
  kTrackMemory,
  kUntrackMemory,
  kMalloc,
  kJemalloc,
  kTcmalloc,
  kMimalloc,
  kPythonRuntime,
  kPythonInitialize,
  kPythonVersion,  // From 3.11.
  kPythonNewRef,   // From 3.10.
};

// Unexported symbols take long to search.
enum class SymbolSearch { kExportsAlone, kLibrary, kMainExecutable };

class KnownSymbols {
 public:
  KnownSymbols(const ElfFile& file, SymbolSearch search);

  // The defined ones, in order of address.
  std::vector<Symbol> All(Known known) const;
  // Null if there is none.
  const Symbol* First(Known known) const;

  // The file can fork, exec or dlopen, so its process may yet come to run PyTorch.
  bool can_gain_code() const { return can_gain_code_; }

 private:
  void Note(const Symbol& symbol);

  std::map<Known, std::map<uint64_t, Symbol>> found_;  // Both symbol tables may list one.
  bool imports_anything_ = false;
  bool dispatches_ops_ = false;
  bool can_gain_code_ = false;
};

}  // namespace torchtrace
