// Where a process keeps the data that torchtrace reads, as its files tell.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "binary/elf_file.h"
#include "binary/processor.h"
#include "target/known_symbols.h"
#include "target/mappings.h"
#include "target/python_layout.h"
#include "target/python_runtime.h"

namespace torchtrace {

// Addresses are a file's own, or once they are gathered the process's.
struct FileLayout {
  std::optional<uint64_t> python_runtime;
  int python_minor = 0;
  std::optional<uint16_t> tensor_sizes;
  std::optional<uint64_t> undefined_tensor;
  std::optional<uint64_t> autograd_vtable;
  std::optional<uint16_t> string_size;
  std::optional<uint64_t> python_node_vtable;
  uint16_t python_node_object = 0;
  std::optional<uint64_t> python_tensor_class;  // Of the pointer to torch.Tensor.
  std::optional<uint64_t> external_deleter;     // What frees a storage that from_numpy made.
  bool has_ops = false;
  std::string allocator;  // The name of a malloc that replaces glibc's.
};

FileLayout LayoutOf(const ElfFile& file, const KnownSymbols& symbols, Disassembler& disassembler);

// From a file's addresses to the process's, going by an executable mapping of the file.
uint64_t LoadBias(const std::vector<LoadSegment>& segments, const Mapping& mapping);

// What it takes to make sense of one process's memory and events.
struct TargetInfo {
  pid_t pid = 0;
  FileLayout layout;
  std::optional<PythonLayout> python;
  PythonRuntime runtime;
  absl::Status python_status;  // Why there is no `python`, though the process has an interpreter.
  std::string torch_folder;    // Of the Python package, with a slash at the end. May be empty.

  void Learn(const FileLayout& file, uint64_t bias, const std::string& path);
  // Looks at the process's interpreter, unless that has been done.
  void LearnPython();
};

// Reads the process's files for this alone. A recording learns the same as it plans its probes.
absl::StatusOr<TargetInfo> ReadTargetInfo(pid_t pid);

}  // namespace torchtrace
