#include "output/folded.h"

#include <fmt/format.h>

#include <vector>

#include "absl/strings/str_replace.h"
#include "base/text.h"

namespace torchtrace {

std::string ToListedFrame(std::string_view name) {
  return name.empty() ? "[unnamed]" : absl::StrReplaceAll(ToPrintable(name), {{";", "\\x3b"}});
}

void WriteFolded(const CallTree& tree, Metric metric, ByteStream& out) {
  std::vector<std::string> names;
  names.reserve(tree.frames.size());
  for (const CallTree::Frame& frame : tree.frames) names.push_back(ToListedFrame(frame.name));

  const uint64_t unit = IsTime(metric) ? kMicrosecond : 1;
  uint64_t carried = unit / 2;
  for (const CallTree::Node& node : tree.nodes) {
    carried = SaturatingAdd(carried, AmountOf(node.self, metric));
    const uint64_t units = carried / unit;
    carried %= unit;
    if (units == 0) continue;
    const std::vector<size_t> stack = tree.StackOf(node);
    for (auto frame = stack.rbegin(); frame != stack.rend(); ++frame) {
      if (frame != stack.rbegin()) out.Write(";");
      out.Write(names[*frame]);
    }
    out.Write(fmt::format(" {}\n", units));
  }
}

}  // namespace torchtrace
