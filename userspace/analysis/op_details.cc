#include "analysis/op_details.h"

#include <algorithm>
#include <set>

namespace torchtrace {
namespace {

using DetailsByName = std::map<std::string, DetailRow>;

struct GrowingDetails {
  DetailsByName shapes;
  DetailsByName lines;
  DetailsByName modules;
  DetailsByName kernels;
};

DetailRow DetailOf(const OpRow& row) {
  return {.count = row.count, .self = row.self, .total = row.total, .is_sampled = row.is_sampled};
}

std::string ShapesAndTypesOf(const OpRow& row) {
  if (!row.shapes) return "";
  std::string text = FormatShapes(*row.shapes);
  std::set<std::string> said = {""};
  for (const std::string& dtype : row.dtypes) {
    if (said.insert(dtype).second) text += ' ' + dtype;
  }
  return text;
}

std::vector<DetailRow> InOrderOfTime(const DetailsByName& by_name) {
  std::vector<DetailRow> rows;
  for (const auto& [name, row] : by_name) rows.emplace_back(row).name = name;
  std::stable_sort(rows.begin(), rows.end(), [](const DetailRow& a, const DetailRow& b) {
    return std::pair(a.total.gpu.time, a.total.time) > std::pair(b.total.gpu.time, b.total.time);
  });
  return rows;
}

// The innermost frame that tells counts, since an optimizer may call the job's own closure.
// Samples have no labels, so PyTorch's files tell too.
std::string_view PhaseUnder(const CallTree::Frame& frame, std::string_view outer) {
  if (outer == "backward" || outer == "data") return outer;
  if (!frame.source) {
    if (frame.name.starts_with(kUnnamedEvaluation)) return "backward";
    return frame.name.starts_with(kDataLoaderLabel) ? "data" : outer;
  }
  const std::string& path = frame.source->path;
  if (path.find("/torch/utils/data/") != std::string::npos) return "data";
  if (path.find("/torch/optim/") != std::string::npos) return "optimizer";
  return path.ends_with("/torch/nn/modules/module.py") ? "forward" : outer;
}

}  // namespace

void DetailRow::Add(const DetailRow& other) {
  count = SaturatingAdd(count, other.count);
  self += other.self;
  total += other.total;
  is_sampled |= other.is_sampled;
}

AllDetails OpDetailsBuilder::Build(const CallTree& kernels) const {
  std::map<std::string, GrowingDetails> growing;
  GrowingDetails all;
  for (const OpRow& row : by_shapes_.Build().ops)
    growing[row.name].shapes[ShapesAndTypesOf(row)].Add(DetailOf(row));
  for (const OpRow& row : by_place_.Build().ops) {
    GrowingDetails& op = growing[row.name];
    const std::string line = row.top_line ? row.top_line->Location() : "";
    op.lines[line].Add(DetailOf(row));
    op.modules[row.module].Add(DetailOf(row));
    all.lines[line].Add({.self = row.self, .total = row.self});
    all.modules[row.module].Add({.self = row.self, .total = row.self});
  }
  for (const CallTree::Node& node : kernels.nodes) {
    if (node.calls == 0) continue;
    const std::vector<size_t> around = kernels.StackOf(kernels.nodes[node.parent]);
    for (const size_t frame : std::set<size_t>(around.begin(), around.end())) {
      const auto op = growing.find(kernels.frames[frame].name);
      if (op == growing.end()) continue;
      op->second.kernels[kernels.frames[node.frame].name].Add(
          {.count = node.calls, .self = node.self, .total = node.self});
    }
  }
  AllDetails details{
      .of_all = {.lines = InOrderOfTime(all.lines), .modules = InOrderOfTime(all.modules)}};
  for (const auto& [name, op] : growing) {
    details.by_op[name] = {InOrderOfTime(op.shapes), InOrderOfTime(op.lines),
                           InOrderOfTime(op.modules), InOrderOfTime(op.kernels)};
  }
  return details;
}

std::map<std::string_view, Nanos> TimeByPhase(const CallTree& calls) {
  std::map<std::string_view, Nanos> times;
  std::vector<std::string_view> phases(calls.nodes.size(), "forward");
  for (size_t i = 1; i < calls.nodes.size(); ++i) {
    const CallTree::Node& node = calls.nodes[i];
    phases[i] = PhaseUnder(calls.frames[node.frame], phases[node.parent]);
    if (node.self.time > 0) times[phases[i]] = SaturatingAdd(times[phases[i]], node.self.time);
  }
  return times;
}

}  // namespace torchtrace
