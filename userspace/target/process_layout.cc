#include "target/process_layout.h"

#include <memory>
#include <set>

#include "target/memory.h"
#include "target/torch_layout.h"

namespace torchtrace {
namespace {

constexpr uint64_t kFirstMethod = 16;  // Objects point there, past the offset and the typeinfo.

void FindPython(const ElfFile& file, const KnownSymbols& symbols, FileLayout& layout) {
  const Symbol* runtime = symbols.First(Known::kPythonRuntime);
  if (runtime == nullptr || symbols.First(Known::kPythonInitialize) == nullptr) return;
  layout.python_runtime = runtime->address;
  layout.python_minor = symbols.First(Known::kPythonNewRef) != nullptr ? 10 : 9;
  if (const Symbol* version = symbols.First(Known::kPythonVersion))
    layout.python_minor = ValueAt<uint8_t>(file.BytesAt(version->address), 2);
}

absl::Status LearnFile(const Mapping& mapping, Disassembler& disassembler, TargetInfo& target) {
  TT_ASSIGN_OR_RETURN(const UniqueFd fd, OpenMappedFile(target.pid, mapping));
  TT_ASSIGN_OR_RETURN(const ElfFile file, ElfFile::Open(fd.get()));
  const KnownSymbols symbols(file, IsMainExecutable(target.pid, mapping)
                                       ? SymbolSearch::kMainExecutable
                                       : SymbolSearch::kExportsAlone);
  target.Learn(LayoutOf(file, symbols, disassembler), LoadBias(file.segments(), mapping),
               mapping.path);
  return absl::OkStatus();
}

}  // namespace

FileLayout LayoutOf(const ElfFile& file, const KnownSymbols& symbols, Disassembler& disassembler) {
  FileLayout layout{.has_ops = symbols.First(Known::kOpCall) != nullptr};
  FindPython(file, symbols, layout);
  if (symbols.First(Known::kMalloc) != nullptr) {
    if (symbols.First(Known::kJemalloc) != nullptr) layout.allocator = "jemalloc";
    if (symbols.First(Known::kTcmalloc) != nullptr) layout.allocator = "tcmalloc";
    if (symbols.First(Known::kMimalloc) != nullptr) layout.allocator = "mimalloc";
  }
  const Symbol* dim = symbols.First(Known::kDimCustom);
  const Symbol* numel = symbols.First(Known::kNumelCustom);
  if (dim != nullptr && numel != nullptr)
    layout.tensor_sizes = FindTensorSizesOffset(disassembler, file, *dim, *numel);
  if (const Symbol* undefined = symbols.First(Known::kUndefinedTensor))
    layout.undefined_tensor = undefined->address;
  if (const Symbol* autograd = symbols.First(Known::kAutogradVtable))
    layout.autograd_vtable = autograd->address + kFirstMethod;
  if (const Symbol* tensor_class = symbols.First(Known::kPythonTensorClass))
    layout.python_tensor_class = tensor_class->address;
  if (const Symbol* make_pointer = symbols.First(Known::kMakeExternalPointer))
    layout.external_deleter = FindFunctionUsedBy(disassembler, file, *make_pointer);
  if (const Symbol* takes_string = symbols.First(Known::kLabelEnter)) {
    layout.string_size = takes_string->name.find("__cxx11") != std::string_view::npos ? 32 : 8;
  }
  const Symbol* vtable = symbols.First(Known::kPythonNodeVtable);
  const Symbol* name = symbols.First(Known::kPythonNodeName);
  if (vtable == nullptr || name == nullptr) return layout;
  if (const std::optional<uint16_t> offset =
          FindPythonNodeObjectOffset(disassembler, file, *name)) {
    layout.python_node_vtable = vtable->address + kFirstMethod;
    layout.python_node_object = *offset;
  }
  return layout;
}

uint64_t LoadBias(const std::vector<LoadSegment>& segments, const Mapping& mapping) {
  const uint64_t middle = mapping.offset + (mapping.end - mapping.start) / 2;
  const LoadSegment* found = nullptr;
  for (const LoadSegment& segment : segments) {
    if (segment.executable && (found == nullptr || segment.offset <= middle)) found = &segment;
  }
  return found != nullptr ? (mapping.start - mapping.offset) - (found->address - found->offset) : 0;
}

void TargetInfo::Learn(const FileLayout& file, uint64_t bias, const std::string& path) {
  layout.has_ops |= file.has_ops;
  if (!file.allocator.empty()) layout.allocator = file.allocator;
  if (file.python_runtime && !layout.python_runtime) {
    layout.python_runtime = *file.python_runtime + bias;
    layout.python_minor = file.python_minor;
  }
  if (file.tensor_sizes) layout.tensor_sizes = file.tensor_sizes;
  // A C++ program may have its own copy, which is then the one in use.
  if (file.undefined_tensor && (!layout.undefined_tensor || !file.tensor_sizes))
    layout.undefined_tensor = *file.undefined_tensor + bias;
  if (file.autograd_vtable && file.has_ops) layout.autograd_vtable = *file.autograd_vtable + bias;
  if (file.string_size) layout.string_size = file.string_size;
  if (file.python_node_vtable) {
    layout.python_node_vtable = *file.python_node_vtable + bias;
    layout.python_node_object = file.python_node_object;
  }
  if (file.python_tensor_class) layout.python_tensor_class = *file.python_tensor_class + bias;
  if (file.external_deleter && file.tensor_sizes)
    layout.external_deleter = *file.external_deleter + bias;
  if (const size_t at = path.rfind("/torch/lib/libtorch_python"); at != std::string::npos)
    torch_folder = path.substr(0, at) + "/torch/";
}

void TargetInfo::LearnPython() {
  if (!layout.python_runtime || python) return;
  const absl::StatusOr<PythonLayout> read =
      ReadPythonLayout(ProcessMemory(pid), layout.python_minor, *layout.python_runtime);
  python_status = read.status();
  if (read.ok()) python = *read;
}

absl::StatusOr<TargetInfo> ReadTargetInfo(pid_t pid) {
  TT_ASSIGN_OR_RETURN(const std::vector<Mapping> mappings, ReadMappings(pid));
  TT_ASSIGN_OR_RETURN(const std::unique_ptr<Disassembler> disassembler, Disassembler::Create());
  TargetInfo target{.pid = pid};
  std::set<FileId> seen;
  for (const Mapping& mapping : mappings) {
    if (!mapping.executable || mapping.is_anonymous() || !seen.insert(mapping.file).second)
      continue;
    const absl::Status learnt = LearnFile(mapping, *disassembler, target);
    if (mapping.path.find("/libtorch") != std::string::npos) TT_RETURN_IF_ERROR(learnt);
  }
  target.LearnPython();
  return target;
}

}  // namespace torchtrace
