#include <unistd.h>

#include "chosen_memory.h"
#include "fuzzers.h"
#include "target/glibc_heap.h"
#include "target/mappings.h"
#include "target/model_members.h"
#include "target/module_tree.h"
#include "target/python_classes.h"
#include "target/python_code.h"
#include "target/seccomp_filter.h"
#include "target/tensor_objects.h"

namespace torchtrace {
namespace {

void ReadAsPython(Choices& input, const ProcessMemory& memory, const PythonLayout& python) {
  PythonObjects objects(memory, python);
  const std::array roots = {ChoosePointer(input), ChoosePointer(input)};
  objects.Elements(roots[0]);
  objects.Slots(roots[0]);
  FindPythonClasses(objects, roots[0]);
  ReadModelMembers(objects, roots, roots);
  ReadModuleTree(objects, roots[0]);
  ReadPythonLayout(memory, python.minor, roots[1]).IgnoreError();
}

void ReadAsHeap(const ProcessMemory& memory) {
  RangeSet resident;
  resident.Add(kArena);
  ResidentReader reader(memory, resident);
  uint64_t walked_to = kArena.start;
  WalkHeap(reader, kArena, [&](const Chunk& chunk) {
    // No byte may count twice.
    if (chunk.range.start < walked_to || !kArena.Contains(chunk.range)) std::abort();
    walked_to = chunk.range.end;
    return true;
  });
}

void ReadAsTorch(Choices& input, const ProcessMemory& memory, std::string_view arena) {
  const uint64_t address = ChoosePointer(input);
  const std::string_view object = arena.substr(address - kArena.start, input.Byte());
  DecodeStorage(address, object);
  DecodeTensor(address, object, input.Byte());
  IsLiveNode(memory, address, object);
  ThreadHeapAt(kArena.start, object);
}

void DecodeBytes(Choices& input, const PythonLayout& python) {
  const auto first_line = static_cast<uint32_t>(input.Number(100));
  const uint64_t instruction = input.Number(100);
  const std::string_view bytes = input.Bytes(SIZE_MAX);
  DecodeStr(python, bytes);
  LineOfInstruction(python.minor, bytes, first_line, instruction);
  JudgeSystemCall({std::string(bytes)}, static_cast<int>(first_line));
  ParseMappings(bytes);
}

}  // namespace

void FuzzMemory(Choices input) {
  static const ProcessMemory memory(getpid());
  const PythonLayout python = ChoosePython(input);
  const size_t reader = input.Below(4);
  if (reader == 0) return DecodeBytes(input, python);
  const std::string_view arena = FillArena(input, python);
  if (reader == 1) ReadAsPython(input, memory, python);
  if (reader == 2) ReadAsHeap(memory);
  if (reader == 3) ReadAsTorch(input, memory, arena);
}

}  // namespace torchtrace
