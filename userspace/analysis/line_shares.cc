#include "analysis/line_shares.h"

#include <algorithm>
#include <map>

#include "analysis/describe.h"

namespace torchtrace {

std::vector<LineShare> LineShares(const Definitions& definitions,
                                  std::span<const StackShare> shares, ShareFilter counts,
                                  std::span<const StackShare> earlier) {
  std::map<StackId, double> by_stack;
  for (const StackShare& share : shares) {
    if (counts(share)) by_stack[share.stack] += static_cast<double>(share.bytes);
  }
  for (const StackShare& share : earlier) {
    if (counts(share)) by_stack[share.stack] -= static_cast<double>(share.bytes);
  }
  std::map<std::string, LineShare> by_line;
  for (const auto& [stack, bytes] : by_stack) {
    const std::string location = UserLocation(definitions, stack);
    LineShare& line = by_line.try_emplace(location, LineShare{location, 0, stack}).first->second;
    line.bytes += bytes;
    if (bytes > by_stack.at(line.stack)) line.stack = stack;
  }
  std::vector<LineShare> lines;
  for (auto& [location, line] : by_line) {
    if (line.bytes > 0) lines.push_back(std::move(line));
  }
  std::stable_sort(lines.begin(), lines.end(),
                   [](const LineShare& a, const LineShare& b) { return a.bytes > b.bytes; });
  return lines;
}

double SumOf(const std::vector<LineShare>& lines) {
  double sum = 0;
  for (const LineShare& line : lines) sum += line.bytes;
  return sum;
}

std::string LineOrNone(const LineShare& line) {
  return line.location.empty() ? "a thread with no Python stack" : line.location;
}

std::string DescribeInnerFrames(const Definitions& definitions, StackId stack) {
  std::string op;
  std::string native;
  for (const StackFrame* frame : definitions.FramesOf(stack)) {
    const std::string& file = definitions.TextOf(frame->file);
    const bool is_runtime =
        file.find("/libc.so") != std::string::npos || file.find("/libstdc++") != std::string::npos;
    const bool is_call = frame->kind == FrameKind::kOp || frame->kind == FrameKind::kLabel;
    if (is_call && op.empty()) op = definitions.TextOf(frame->function);
    if (frame->kind == FrameKind::kNative && native.empty() && !is_runtime)
      native = definitions.TextOf(frame->function);
  }
  if (op.empty() && native.empty()) return "";
  return "in " + op + (op.empty() || native.empty() ? "" : ", ") + native;
}

}  // namespace torchtrace
