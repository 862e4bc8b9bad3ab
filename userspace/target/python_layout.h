// Where CPython keeps what torchtrace reads, in versions 3.10 to 3.14.
#pragma once

#include <cstdint>

#include "base/status.h"
#include "target/memory.h"

namespace torchtrace {

// But for the first two, these are offsets within CPython's structs.
struct PythonLayout {
  int minor = 0;
  uint64_t interpreters = 0;  // The address of _PyRuntime.interpreters.head.

  uint16_t interpreter_next = 0;
  uint16_t interpreter_threads = 0;
  uint16_t thread_next = 8;
  uint16_t thread_interpreter = 16;
  uint16_t thread_id = 0;
  uint16_t thread_frame = 0;  // In 3.11 and 3.12 it leads to a _PyCFrame, and that to the frame.
  uint16_t cframe_frame = 0;
  uint16_t frame_previous = 0;
  uint16_t frame_code = 0;
  uint16_t frame_position = 0;
  uint16_t frame_locals = 0;
  uint16_t frame_owner = 0;
  uint16_t code_name = 120;
  uint16_t code_file = 112;
  uint16_t code_lines = 136;
  uint16_t code_first_line = 0;
  uint16_t code_instructions = 0;
  uint16_t ascii_data = 40;
  uint16_t compact_data = 56;
  uint16_t tuple_items = 24;
  uint16_t type_shared_keys = 880;

  bool has_cframe() const { return minor == 11 || minor == 12; }
};

// `runtime` is the address of _PyRuntime. An error if the version is not supported, or if the
// process's own structs contradict the layout.
absl::StatusOr<PythonLayout> ReadPythonLayout(const ProcessMemory& memory, int minor,
                                              uint64_t runtime);

}  // namespace torchtrace
