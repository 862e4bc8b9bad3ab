#include "target/python_runtime.h"

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"

namespace torchtrace {
namespace {

using Signature = absl::FunctionRef<bool(uint64_t address, std::string_view bytes)>;

// The one place near the start of a struct that fits, or 0.
uint64_t OnlyPlaceThatFits(const ProcessMemory& memory, uint64_t start, Signature fits) {
  constexpr size_t kReach = 2048;
  const std::string bytes = memory.Read(start, kReach);
  std::vector<uint64_t> places;
  for (size_t at = 0; at < bytes.size(); at += kWordBytes) {
    if (fits(start + at, std::string_view(bytes).substr(at))) places.push_back(start + at);
  }
  return places.size() == 1 ? places.front() : 0;
}

// Before 3.13 the offsets vary with the build, but each struct has a mark.
PythonRuntime SearchForRuntime(const ProcessMemory& memory, const PythonLayout& python,
                               uint64_t runtime, uint64_t interpreter) {
  // It starts with the switch interval, the last holder, whether it is held, and a count of
  // switches.
  const auto is_gil = [&](uint64_t address, std::string_view bytes) {
    constexpr uint64_t kLongestInterval = 1'000'000'000;
    const bool is_thread_list = address + kWordBytes == interpreter + python.interpreter_threads;
    return !is_thread_list && ValueAt(bytes, 0) - 1 < kLongestInterval &&
           ValueAt<uint32_t>(bytes, 16) <= 1 && ValueAt(bytes, 24) != 0 &&
           memory.Word(ValueAt(bytes, 8) + python.thread_interpreter) == interpreter;
  };
  // Three generations are followed by a pointer to the first, a fourth, and their statistics.
  constexpr uint64_t kGenerationBytes = 24;
  constexpr uint64_t kFlagOffset = 7 * kGenerationBytes + kWordBytes;
  const auto is_generations = [](uint64_t address, std::string_view bytes) {
    return ValueAt(bytes, 3 * kGenerationBytes) == address &&
           ValueAt<uint32_t>(bytes, kFlagOffset) <= 1;
  };
  const uint64_t generations = OnlyPlaceThatFits(memory, interpreter, is_generations);
  return {.gil = OnlyPlaceThatFits(memory, python.minor < 12 ? runtime : interpreter, is_gil),
          .collecting = generations != 0 ? generations + kFlagOffset : 0};
}

// From _Py_DebugOffsets, at the start of _PyRuntime.
PythonRuntime PublishedRuntime(const ProcessMemory& memory, int minor, uint64_t runtime,
                               uint64_t interpreter) {
  const std::string table = memory.Read(runtime, 1024);
  const size_t collector = minor == 13 ? 80 : 88;
  const size_t gil_pointer = collector + 32;
  const size_t collector_size = minor == 13 ? 568 : 648;
  const uint64_t flag = ValueAt(table, collector_size + kWordBytes);
  const bool is_plausible = flag > 0 && flag < ValueAt(table, collector_size);
  return {.gil = memory.Word(interpreter + ValueAt(table, gil_pointer)),
          .collecting = is_plausible ? interpreter + ValueAt(table, collector) + flag : 0};
}

}  // namespace

PythonRuntime FindPythonRuntime(const ProcessMemory& memory, const PythonLayout& python,
                                uint64_t runtime) {
  // The main interpreter's address follows that of the list's head.
  const uint64_t interpreter = memory.Word(python.interpreters + kWordBytes);
  if (interpreter == 0) return {};
  return python.minor < 13 ? SearchForRuntime(memory, python, runtime, interpreter)
                           : PublishedRuntime(memory, python.minor, runtime, interpreter);
}

}  // namespace torchtrace
