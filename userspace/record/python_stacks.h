// Rebuilds the Python stacks of one process's threads from the changes that the probes send.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "bpf/events.h"
#include "capture/interner.h"
#include "record/module_namer.h"
#include "target/process_layout.h"

namespace torchtrace {

struct ResolvedFrame {
  PythonFrame raw;
  StackId stack = StackId::kNone;  // Up to and including this frame.
  ModulePlace module;              // The innermost that is being called here.
  bool calls_module = false;       // This is the frame of a module's __call__.
  bool starts_thread = false;      // Its first local is the threading.Thread.
  bool enters_label = false;
  bool makes_parameter = false;
  bool loads_data = false;  // It is, or is under, a DataLoader's fetching of samples.
  // In a sample, it is or is under a compiler or an import, whose own frames are left out.
  bool is_abridged = false;
  bool compiles = false;  // Its first local is the code that torch.compile works on.
  NameId outermost_module = NameId::kNone;  // Set where such a module is called.
  // Its line, or a called module's place among its siblings. Not its instruction, which shifts as
  // the interpreter specializes the code.
  uint32_t progress = 0;
};

// Outermost first.
using PythonStack = std::vector<ResolvedFrame>;

class PythonStacks {
 public:
  PythonStacks(const TargetInfo& target, Interner& names, RecordSink& sink)
      : target_(target), sink_(sink), names_(names), modules_(target, names) {}

  void OnCode(std::string_view event);
  void OnStack(std::string_view event, PythonStack& stack);

  // Python's name for the thread, if it has one.
  std::optional<std::string> NameOfThread(uint32_t tid, const PythonStack& stack) const;

  // Inductor's name for the kernel that the innermost frame calls. It is in the source alone.
  std::optional<NameId> NameOfKernel(const PythonStack& stack);

  // The function that torch.compile works on, at its first line. kNone if there is none.
  StackId CompiledFunction(const PythonStack& stack);

 private:
  struct Code {
    std::string function;
    std::string path;
    std::string line_table;
    uint32_t first_line = 0;
    std::optional<StackFrame> frame;  // With no caller or line.
    absl::flat_hash_map<uint64_t, std::optional<uint32_t>> lines;
  };

  void Keep(uint64_t address, Code&& code);
  void Push(const PythonFrame& raw, StackId base, const EventHeader& header, PythonStack& stack);
  void FindModule(ResolvedFrame& frame, const PythonStack& stack, Nanos now);
  std::optional<uint32_t> LineOf(Code& code, const PythonFrame& raw) const;

  const TargetInfo& target_;
  RecordSink& sink_;
  Interner& names_;
  ModuleNamer modules_;
  absl::flat_hash_map<uint64_t, Code> codes_;
  // By thread and kind of event, since several can describe the same code at once.
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, Code> unfinished_;
  Code unknown_{.function = "(unknown)", .path = "(unknown)"};
  size_t code_bytes_ = 0;
  bool said_full_ = false;
  absl::flat_hash_map<StackId, std::optional<NameId>> kernel_names_;
};

}  // namespace torchtrace
