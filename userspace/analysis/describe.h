// Frames, shapes and dtypes in words, the same in every output.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "capture/definitions.h"

namespace torchtrace {

struct SourceLine {
  std::string path;
  uint32_t line = 0;
  std::string function;
  bool in_library = false;

  std::string Location() const;  // "path:line"
  std::string Frame() const;     // "path:line:function"
};

// The Python frames, innermost first.
std::vector<SourceLine> DescribeStack(const Definitions& definitions, StackId innermost);
std::vector<SourceLine> DescribeStack(const Definitions& definitions, ContextId context);

// The line to blame: the innermost that is the user's own, else the innermost outside PyTorch, else
// the innermost. Null for an empty stack.
const SourceLine* UserLine(const std::vector<SourceLine>& stack);

// The location of that line. Empty if the context has no stack.
std::string UserLocation(const Definitions& definitions, StackId stack);
std::string UserLocation(const Definitions& definitions, ContextId context);

// An entry for each argument, as in torch.profiler: a tensor's sizes, and empty for anything else.
// Nothing for a tensor that could not be read.
using Shapes = std::vector<std::optional<std::vector<int64_t>>>;
Shapes ShapesOf(const Inputs& inputs);
std::string FormatShapes(const Shapes& shapes);  // "[[2, 3], [], ?]"

// For a c10::ScalarType.
std::string DtypeName(uint8_t dtype);
uint64_t ElementBytes(uint8_t dtype);

// "float32" for a tensor, and empty for any other argument.
std::string DtypeOf(const Argument& argument);

}  // namespace torchtrace
