#include "record/target_facts.h"

#include <fmt/format.h>

namespace torchtrace {
namespace {

PythonOffsets OffsetsOf(const PythonLayout& python) {
  return {.interpreters = python.interpreters,
          .interpreter_next = python.interpreter_next,
          .interpreter_threads = python.interpreter_threads,
          .thread_next = python.thread_next,
          .thread_id = python.thread_id,
          .thread_frame = python.thread_frame,
          .cframe_frame = python.cframe_frame,
          .frame_previous = python.frame_previous,
          .frame_code = python.frame_code,
          .frame_position = python.frame_position,
          .frame_locals = python.frame_locals,
          .frame_owner = python.frame_owner,
          .code_name = python.code_name,
          .code_file = python.code_file,
          .code_lines = python.code_lines,
          .code_first_line = python.code_first_line,
          .ascii_data = python.ascii_data,
          .compact_data = python.compact_data,
          .tuple_items = python.tuple_items,
          .has_cframe = python.minor == 11 || python.minor == 12,
          .has_frame_objects = python.minor == 10};
}

}  // namespace

void TargetFacts::Learn(const LoadedFile& file) {
  const FileLayout& layout = file.plan->layout;
  if (layout.python_runtime && !known_.python_runtime) {
    known_.python_runtime = *layout.python_runtime + file.bias;
    known_.python_minor = layout.python_minor;
  }
  if (layout.tensor_sizes) known_.tensor_sizes = layout.tensor_sizes;
  // A C++ program may have its own copy, which is then the one in use.
  if (layout.undefined_tensor && (!known_.undefined_tensor || !layout.tensor_sizes))
    known_.undefined_tensor = *layout.undefined_tensor + file.bias;
  if (layout.string_size) known_.string_size = layout.string_size;
  if (layout.python_node_vtable) {
    known_.python_node_vtable = *layout.python_node_vtable + file.bias;
    known_.python_node_object = layout.python_node_object;
  }
  const std::string& path = file.plan->path;
  if (const size_t at = path.rfind("/torch/lib/libtorch_python"); at != std::string::npos)
    torch_folder_ = path.substr(0, at) + "/torch/";
}

TargetDescription TargetFacts::Describe(pid_t pid) {
  TargetDescription target;
  if (known_.python_runtime && !python_) {
    const auto python =
        ReadPythonLayout(ProcessMemory(pid), known_.python_minor, *known_.python_runtime);
    if (python.ok()) {
      python_ = *python;
    } else {
      target.limits.push_back(
          fmt::format("There are no Python lines or modules: {}.", CauseOf(python.status())));
    }
  }
  target.info = {.pid = pid, .python = python_, .torch_folder = torch_folder_};
  target.layout = {.python = python_ ? OffsetsOf(*python_) : PythonOffsets{},
                   .python_node_vtable = known_.python_node_vtable.value_or(0),
                   .undefined_tensor = known_.undefined_tensor.value_or(0),
                   .python_node_object = known_.python_node_object,
                   .tensor_sizes = known_.tensor_sizes.value_or(0),
                   .string_size = known_.string_size.value_or(0)};
  return target;
}

}  // namespace torchtrace
