#include "analysis/describe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

namespace torchtrace {

std::string SourceLine::Location() const { return fmt::format("{}:{}", path, line); }
std::string SourceLine::Frame() const { return fmt::format("{}:{}:{}", path, line, function); }

std::vector<SourceLine> DescribeStack(const Definitions& definitions, ContextId context) {
  std::vector<SourceLine> stack;
  for (const StackFrame* frame : definitions.FramesOf(definitions.Get(context).stack)) {
    stack.push_back({definitions.TextOf(frame->file), frame->line,
                     definitions.TextOf(frame->function), frame->in_library});
  }
  return stack;
}

const SourceLine* UserLine(const std::vector<SourceLine>& stack) {
  for (const SourceLine& line : stack) {
    if (!line.in_library) return &line;
  }
  for (const SourceLine& line : stack) {
    const bool installed = line.path.find("-packages/") != std::string::npos;
    if (installed && line.path.find("-packages/torch/") == std::string::npos) return &line;
  }
  return stack.empty() ? nullptr : &stack.front();
}

Shapes ShapesOf(const Inputs& inputs) {
  Shapes shapes;
  for (const Argument& argument : inputs.arguments) {
    auto& shape = shapes.emplace_back();
    if (argument.kind != ArgumentKind::kUnreadable) shape.emplace();
    if (argument.kind == ArgumentKind::kTensor) shape = argument.values;
  }
  return shapes;
}

std::string FormatShapes(const Shapes& shapes) {
  std::vector<std::string> parts;
  for (const auto& shape : shapes)
    parts.push_back(shape ? fmt::format("[{}]", fmt::join(*shape, ", ")) : "?");
  return fmt::format("[{}]", fmt::join(parts, ", "));
}

std::string DtypeOf(const Argument& argument) {
  // c10::ScalarType. Saved models store these numbers, so PyTorch only ever adds to them.
  constexpr std::array kNames = {"uint8",           "int8",
                                 "int16",           "int32",
                                 "int64",           "float16",
                                 "float32",         "float64",
                                 "complex32",       "complex64",
                                 "complex128",      "bool",
                                 "qint8",           "quint8",
                                 "qint32",          "bfloat16",
                                 "quint4x2",        "quint2x4",
                                 "bits1x8",         "bits2x4",
                                 "bits4x2",         "bits8",
                                 "bits16",          "float8_e5m2",
                                 "float8_e4m3fn",   "float8_e5m2fnuz",
                                 "float8_e4m3fnuz", "uint16",
                                 "uint32",          "uint64"};
  if (argument.kind != ArgumentKind::kTensor) return "";
  return argument.dtype < kNames.size() ? kNames.at(argument.dtype)
                                        : fmt::format("dtype{}", argument.dtype);
}

}  // namespace torchtrace
