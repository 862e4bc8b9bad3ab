#include "target/python_layout.h"

#include <fmt/format.h>

namespace torchtrace {
namespace {

absl::Status Unsupported(std::string_view cause) {
  return Problem(absl::StatusCode::kUnimplemented, cause);
}

// These three publish nothing, but keep their layout through all patch releases.
PythonLayout FixedLayout(int minor, uint64_t runtime) {
  if (minor == 10) {
    return {.minor = minor,
            .interpreters = runtime + 32,
            .interpreter_threads = 8,
            .thread_id = 176,
            .thread_frame = 24,
            .frame_previous = 24,
            .frame_code = 32,
            .frame_position = 96,
            .frame_locals = 352,
            .code_name = 112,
            .code_file = 104,
            .code_lines = 120,
            .code_first_line = 40,
            .ascii_data = 48,
            .compact_data = 72,
            .type_shared_keys = 872};
  }
  if (minor == 11) {
    return {.minor = minor,
            .interpreters = runtime + 40,
            .interpreter_threads = 16,
            .thread_id = 152,
            .thread_frame = 56,
            .cframe_frame = 8,
            .frame_previous = 48,
            .frame_code = 32,
            .frame_position = 56,
            .frame_locals = 72,
            .frame_owner = 69,
            .code_first_line = 72,
            .code_instructions = 184,
            .ascii_data = 48,
            .compact_data = 72,
            .type_shared_keys = 872};
  }
  return {.minor = minor,
          .interpreters = runtime + 40,
          .interpreter_threads = 72,
          .thread_id = 136,
          .thread_frame = 56,
          .frame_previous = 8,
          .frame_position = 56,
          .frame_locals = 72,
          .frame_owner = 70,
          .code_first_line = 68,
          .code_instructions = 192};
}

// _PyRuntime starts with _Py_DebugOffsets, whose own layout is fixed within a minor version.
absl::StatusOr<PythonLayout> PublishedLayout(const ProcessMemory& memory, int minor,
                                             uint64_t runtime) {
  const std::string table = memory.Read(runtime, 512);
  if (!table.starts_with("xdebugpy"))
    return Unsupported("this Python's table of offsets is unreadable");
  if (ValueAt(table, 16) != 0) return Unsupported("this Python is a free-threaded build");
  const size_t thread = minor == 13 ? 168 : 192;
  const size_t frame = minor == 13 ? 232 : 256;
  const size_t code = minor == 13 ? 280 : 320;
  const auto at = [&](size_t offset) { return ValueAt<uint16_t>(table, offset); };
  return PythonLayout{.minor = minor,
                      .interpreters = runtime + at(40),
                      .interpreter_next = at(64),
                      .interpreter_threads = at(72),
                      .thread_next = at(thread),
                      .thread_interpreter = at(thread + 8),
                      .thread_id = at(thread + 24),
                      .thread_frame = at(thread + 16),
                      .frame_previous = at(frame),
                      .frame_code = at(frame + 8),
                      .frame_position = at(frame + 16),
                      .frame_locals = at(frame + 24),
                      .frame_owner = at(frame + 32),
                      .code_name = at(code + 8),
                      .code_file = at(code),
                      .code_lines = at(code + 24),
                      .code_first_line = at(code + 32),
                      .code_instructions = at(code + 64),
                      .tuple_items = static_cast<uint16_t>(minor == 13 ? 24 : 32)};
}

// A thread state points back at its interpreter. One may end while this looks, so it looks again.
bool Fits(const ProcessMemory& memory, const PythonLayout& layout) {
  for (int attempt = 0; attempt < 3; ++attempt) {
    const uint64_t interpreter = memory.Word(layout.interpreters);
    if (interpreter == 0) return true;  // Python has not started yet.
    const uint64_t thread = memory.Word(interpreter + layout.interpreter_threads);
    if (memory.Word(thread + layout.thread_interpreter) == interpreter) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<PythonLayout> ReadPythonLayout(const ProcessMemory& memory, int minor,
                                              uint64_t runtime) {
  if (minor < 10 || minor > 14) {
    return Unsupported(fmt::format("this Python is {}, and torchtrace reads 3.10 to 3.14",
                                   minor < 10 ? "older than 3.10" : fmt::format("3.{}", minor)));
  }
  TT_ASSIGN_OR_RETURN(const PythonLayout layout, minor < 13
                                                     ? FixedLayout(minor, runtime)
                                                     : PublishedLayout(memory, minor, runtime));
  if (!Fits(memory, layout))
    return Unsupported(fmt::format("this Python 3.{} has an unusual layout", minor));
  return layout;
}

}  // namespace torchtrace
