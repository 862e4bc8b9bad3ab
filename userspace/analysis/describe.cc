#include "analysis/describe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

namespace torchtrace {
namespace {

// c10::ScalarType, with sizes. Saved models store these numbers, so PyTorch only ever adds to them.
constexpr std::array<std::pair<std::string_view, uint8_t>, 30> kDtypes = {
    {{"uint8", 1},           {"int8", 1},
     {"int16", 2},           {"int32", 4},
     {"int64", 8},           {"float16", 2},
     {"float32", 4},         {"float64", 8},
     {"complex32", 4},       {"complex64", 8},
     {"complex128", 16},     {"bool", 1},
     {"qint8", 1},           {"quint8", 1},
     {"qint32", 4},          {"bfloat16", 2},
     {"quint4x2", 1},        {"quint2x4", 1},
     {"bits1x8", 1},         {"bits2x4", 1},
     {"bits4x2", 1},         {"bits8", 1},
     {"bits16", 2},          {"float8_e5m2", 1},
     {"float8_e4m3fn", 1},   {"float8_e5m2fnuz", 1},
     {"float8_e4m3fnuz", 1}, {"uint16", 2},
     {"uint32", 4},          {"uint64", 8}}};

}  // namespace

std::string SourceLine::Location() const { return fmt::format("{}:{}", path, line); }
std::string SourceLine::Frame() const { return fmt::format("{}:{}:{}", path, line, function); }

std::vector<SourceLine> DescribeStack(const Definitions& definitions, ContextId context) {
  return DescribeStack(definitions, definitions.Get(context).stack);
}

std::vector<SourceLine> DescribeStack(const Definitions& definitions, StackId innermost) {
  std::vector<SourceLine> stack;
  for (const StackFrame* frame : definitions.FramesOf(innermost)) {
    if (frame->kind != FrameKind::kPython) continue;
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

std::string UserLocation(const Definitions& definitions, ContextId context) {
  return UserLocation(definitions, definitions.Get(context).stack);
}

std::string UserLocation(const Definitions& definitions, StackId stack) {
  const std::vector<SourceLine> lines = DescribeStack(definitions, stack);
  const SourceLine* line = UserLine(lines);
  return line != nullptr ? line->Location() : "";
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

std::string DtypeName(uint8_t dtype) {
  return dtype < kDtypes.size() ? std::string(kDtypes.at(dtype).first)
                                : fmt::format("dtype{}", dtype);
}

// The later ones all take a byte or less.
uint64_t ElementBytes(uint8_t dtype) {
  return dtype < kDtypes.size() ? kDtypes.at(dtype).second : 1;
}

std::string DtypeOf(const Argument& argument) {
  return argument.kind == ArgumentKind::kTensor ? DtypeName(argument.dtype) : "";
}

}  // namespace torchtrace
