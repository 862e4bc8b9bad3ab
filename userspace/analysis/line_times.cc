#include "analysis/line_times.h"

#include <fmt/format.h>
#include <algorithm>
#include <map>
#include "analysis/describe.h"
#include "base/saturating.h"

namespace torchtrace {
namespace {

// "numpy" for a file of that package. Empty for any file that is not an installed one.
std::string PackageOf(std::string_view path) {
  constexpr std::string_view kFolder = "-packages/";
  const size_t folder = path.rfind(kFolder);
  if (folder == std::string_view::npos) return "";
  path.remove_prefix(folder + kFolder.size());
  return std::string(path.substr(0, path.find_first_of("/.")));
}

// `frames` are innermost first.
std::string CalleeAmong(const Definitions& definitions,
                        const std::vector<const StackFrame*>& frames) {
  std::string op;
  std::string library;
  std::string native;
  for (const StackFrame* frame : frames) {
    if (frame->kind == FrameKind::kPython && !frame->in_library) break;
    const std::string& function = definitions.TextOf(frame->function);
    const std::string package = PackageOf(definitions.TextOf(frame->file));
    if (frame->kind == FrameKind::kOp) op = function;
    if (frame->kind == FrameKind::kPython)
      library = package.empty() ? function : fmt::format("{} ({})", function, package);
    if (frame->kind == FrameKind::kNative && !package.empty())
      native = fmt::format("{} ({})", function, package);
    if (frame->kind == FrameKind::kNative && native.empty() && !function.starts_with('('))
      native = function;
  }
  return !op.empty() ? op : !library.empty() ? library : native;
}

std::string Longest(const std::map<std::string, Nanos>& times) {
  const auto longest = std::max_element(times.begin(), times.end(),
                                        [](auto& a, auto& b) { return a.second < b.second; });
  return longest != times.end() ? longest->first : "";
}

}  // namespace

std::vector<LineTime> LineTimes(const Definitions& definitions, const TimeByStack& stacks) {
  struct Sums {
    Nanos time = 0;
    std::map<std::string, Nanos> labels;
    std::map<std::string, Nanos> callees;
  };
  std::map<std::pair<std::string, std::string>, Sums> by_line;
  for (const auto& [stack, time] : stacks) {
    const auto add = [time = time](Nanos& sum) { sum = SaturatingAdd(sum, time); };
    const std::vector<SourceLine> python = DescribeStack(definitions, stack);
    const SourceLine* line = UserLine(python);
    Sums& sums = line != nullptr ? by_line[{line->Location(), line->function}] : by_line[{}];
    add(sums.time);
    const std::vector<const StackFrame*> frames = definitions.FramesOf(stack);
    add(sums.callees[CalleeAmong(definitions, frames)]);
    const auto label = std::find_if(frames.begin(), frames.end(),
                                    [](auto* frame) { return frame->kind == FrameKind::kLabel; });
    if (label != frames.end()) add(sums.labels[definitions.TextOf((*label)->function)]);
  }
  std::vector<LineTime> lines;
  lines.reserve(by_line.size());
  for (const auto& [line, sums] : by_line)
    lines.push_back(
        {line.first, line.second, sums.time, Longest(sums.labels), Longest(sums.callees)});
  std::stable_sort(lines.begin(), lines.end(), [](auto& a, auto& b) { return a.time > b.time; });
  return lines;
}

void Merge(const TimeByStack& from, TimeByStack& to) {
  for (const auto& [stack, time] : from) to[stack] = SaturatingAdd(to[stack], time);
}

Nanos SumOf(const TimeByStack& stacks) {
  Nanos sum = 0;
  for (const auto& [stack, time] : stacks) sum = SaturatingAdd(sum, time);
  return sum;
}

}  // namespace torchtrace
