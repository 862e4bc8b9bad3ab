#include "output/flame_graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "output/change_text.h"
#include "output/flame_graph_page.h"

namespace torchtrace {
namespace {

constexpr size_t kHeaderHeight = 112;
constexpr size_t kRowHeight = 18;
constexpr double kLeastVisibleShare = 0.0003;  // About half a pixel.

// XML allows neither control characters nor U+FFFE and U+FFFF, even as references.
std::string ToXmlText(std::string_view bytes) {
  return absl::StrReplaceAll(ToPrintable(bytes), {{"&", "&amp;"},
                                                  {"<", "&lt;"},
                                                  {">", "&gt;"},
                                                  {"\xEF\xBF\xBE", "\\ufffe"},
                                                  {"\xEF\xBF\xBF", "\\uffff"}});
}

std::string_view StyleOf(const CallTree::Frame& frame) {
  if (frame.source) return frame.source->in_library ? "library" : "user";
  switch (frame.kind) {
    case OpKind::kLabel:
      return "label";
    case OpKind::kBackward:
    case OpKind::kNode:
      return "backward";
    case OpKind::kCompiledRegion:
    case OpKind::kCompiledKernel:
      return "compiled";
    default:
      return "op";
  }
}

// A box clips its caption on the right, so what tells frames apart comes first.
std::string CaptionOf(const CallTree::Frame& frame) {
  constexpr std::string_view kEngine = "autograd::engine::evaluate_function: ";
  if (frame.source) {
    const std::string location = frame.source->Location();
    return fmt::format("{} ({})", frame.source->function, WithoutFolders(location));
  }
  if (frame.name.starts_with(kEngine)) return frame.name.substr(kEngine.size()) + " (engine)";
  return frame.name;
}

struct Box {
  const CallTree::Node* node = nullptr;
  uint64_t start = 0;
  uint64_t size = 0;
};

std::vector<Box> LayOut(const CallTree& tree, Metric metric) {
  std::vector<Box> boxes;
  std::vector<uint64_t> next_start = {0};  // At each depth.
  for (const CallTree::Node& node : tree.nodes) {
    const Box box{&node, next_start[node.depth], AmountOf(node.total, metric)};
    next_start.resize(node.depth + 2);
    next_start[node.depth] = SaturatingAdd(box.start, box.size);
    next_start[node.depth + 1] = box.start;
    if (box.size > 0) boxes.push_back(box);
  }
  return boxes;
}

void KeepWidest(std::vector<Box>& boxes) {
  if (boxes.size() <= kMaxFlameFrames) return;
  // A parent is at least as wide as its child and comes before it, so no child outlasts it.
  std::stable_sort(boxes.begin(), boxes.end(), [](auto& a, auto& b) { return a.size > b.size; });
  boxes.resize(kMaxFlameFrames);
  std::sort(boxes.begin(), boxes.end(), [](auto& a, auto& b) { return a.node < b.node; });
}

struct FlameCaptions {
  std::string heading;
  std::string subtitle;
  std::vector<std::string_view> legend;  // Styles.
};

std::string Header(const FlameCaptions& captions, size_t height) {
  std::string text = fmt::format(
      R"(<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="100%" height="{2}">
<title>{0}</title>
<style>{3}</style>
<rect width="100%" height="100%" fill="#fff"/>
<text id="heading" x="1%" y="24">{0}</text>
<text x="1%" y="46">{1}</text>
<foreignObject x="74%" y="6" width="25%" height="26"><input xmlns="http://www.w3.org/1999/xhtml"
 id="search" type="search" placeholder="Search: text or a regular expression"/></foreignObject>
<text id="matched" x="73%" y="23" text-anchor="end"/>
<text id="reset" class="hidden" x="99%" y="72" text-anchor="end">Reset zoom</text>
<text id="details" x="1%" y="100">Click a frame to zoom, press / to search and Esc to reset.</text>
<svg x="1%" y="60">
)",
      ToXmlText(captions.heading), ToXmlText(captions.subtitle), height, kFlameGraphStyle);
  size_t x = 0;
  for (const std::string_view style : captions.legend) {
    text += fmt::format(R"(<rect class="{0}" x="{1}" y="2" width="12" height="12"/>)"
                        R"(<text x="{2}" y="12">{0}</text>)",
                        style, x, x + 16);
    x += 90;
  }
  return text + "\n</svg>\n";
}

// How a node is drawn.
struct FlameLook {
  std::string_view style;
  std::string figures;
};
using FlameLookOf = absl::FunctionRef<FlameLook(const CallTree::Node&)>;

std::string Element(const CallTree& tree, const Box& box, Metric metric, const FlameLook& look) {
  const CallTree::Node& node = *box.node;
  const CallTree::Frame& frame = tree.frames[node.frame];
  const auto whole = static_cast<double>(AmountOf(tree.root().total, metric));
  const double share = static_cast<double>(box.size) / whole;
  return fmt::format(
      R"(<g class="{}{}" data-start="{}" data-size="{}" data-depth="{}"><title>{}&#10;{}</title>)"
      R"(<svg x="{:.4f}%" y="{}" width="{:.4f}%" height="{}"><rect width="100%" height="100%"/>)"
      R"(<text x="4" y="13">{}</text></svg></g>)"
      "\n",
      look.style, share < kLeastVisibleShare ? " hidden" : "", box.start, box.size, node.depth,
      ToXmlText(frame.name), ToXmlText(look.figures), 100 * static_cast<double>(box.start) / whole,
      node.depth * kRowHeight, 100 * share, kRowHeight, ToXmlText(CaptionOf(frame)));
}

void WriteFlamePage(const CallTree& tree, Metric metric, FlameCaptions captions,
                    FlameLookOf look_of, ByteStream& out) {
  std::vector<Box> boxes = LayOut(tree, metric);
  const size_t frame_count = boxes.size();
  KeepWidest(boxes);
  size_t deepest = 0;
  for (const Box& box : boxes) deepest = std::max(deepest, box.node->depth);

  if (tree.estimated) captions.heading += " (estimated)";
  if (boxes.size() < frame_count) {
    captions.subtitle += fmt::format(". Only the widest {} of {} frames are drawn",
                                     FormatCount(boxes.size()), FormatCount(frame_count));
  }
  out.Write(Header(captions, kHeaderHeight + (deepest + 2) * kRowHeight));
  out.Write(fmt::format(R"(<svg id="frames" x="1%" y="{}" width="98%" )"
                        R"(data-least-visible-share="{}">)"
                        "\n",
                        kHeaderHeight, kLeastVisibleShare));
  for (const Box& box : boxes) out.Write(Element(tree, box, metric, look_of(*box.node)));
  out.Write(fmt::format("</svg>\n<script><![CDATA[{}]]></script>\n</svg>\n", kFlameGraphScript));
}

std::string_view StyleOfChange(const FigureChange& change) {
  if (!change.is_change()) return "same";
  if (change.verdict == Verdict::kMore) return change.before.value == 0 ? "new" : "more";
  return change.after.value == 0 ? "gone" : "less";
}

}  // namespace

void WriteFlameGraph(const CallTree& tree, Metric metric, std::string_view subject,
                     ByteStream& out) {
  const uint64_t whole = AmountOf(tree.root().total, metric);
  const auto look_of = [&](const CallTree::Node& node) {
    const CallTree::Frame& frame = tree.frames[node.frame];
    const uint64_t size = AmountOf(node.total, metric);
    FlameLook look{
        node.depth == 0 || frame.is_native ? "library" : StyleOf(frame),
        fmt::format("{} ({})", FormatAmount(size, metric),
                    FormatPercent(static_cast<double>(size), static_cast<double>(whole)))};
    if (node.calls > 0) {
      look.figures +=
          fmt::format(", self {}, {}", FormatAmount(AmountOf(node.self, metric), metric),
                      FormatCountOf(node.calls, IsOfMemory(metric) ? "storage" : "call"));
    }
    return look;
  };
  WriteFlamePage(tree, metric,
                 {.heading = fmt::format("{}: {}", TitleOf(metric), FormatAmount(whole, metric)),
                  .subtitle = std::string(subject),
                  .legend = {"user", "library", "label", "op", "backward", "compiled"}},
                 look_of, out);
}

void WriteDiffFlameGraph(const TreeDiff& diff, Metric metric, std::string_view subject,
                         ByteStream& out) {
  const FigureUnit unit = IsTime(metric) ? FigureUnit::kTime : FigureUnit::kBytes;
  const auto look_of = [&](const CallTree::Node& node) {
    const FigureChange& change = diff.changes[&node - diff.tree.nodes.data()];
    return FlameLook{StyleOfChange(change),
                     fmt::format("{} to {} ({})", FormatFigure(change.before, unit),
                                 FormatFigure(change.after, unit),
                                 change.is_change() ? FormatChange(change) : "within noise")};
  };
  WriteFlamePage(
      diff.tree, metric,
      {.heading = fmt::format("{}{}: {}", TitleOf(metric), diff.per_step ? ", per step" : "",
                              look_of(diff.tree.root()).figures),
       .subtitle =
           fmt::format("{}. Each stack is as wide as the larger of its two figures", subject),
       .legend = {"new", "more", "same", "less", "gone"}},
      look_of, out);
}

}  // namespace torchtrace
