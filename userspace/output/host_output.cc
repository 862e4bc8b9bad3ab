#include "output/host_output.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/line_shares.h"
#include "analysis/part.h"
#include "base/text.h"
#include "output/stacked_chart.h"
#include "output/tensor_text.h"

namespace torchtrace {
namespace {

std::string FormatChange(uint64_t before, uint64_t after) {
  if (before == after) return "0 B";
  return after > before ? '+' + FormatBytes(after - before) : '-' + FormatBytes(before - after);
}

std::vector<LineShare> ResidentLines(const MemoryReport& report, const ProcessHistory& history) {
  return LineShares(report.definitions, LatestStacks(history),
                    [](const StackShare&) { return true; });
}

std::vector<LineShare> HeapLines(const MemoryReport& report, const HeapUsage& heap,
                                 HeapFigure figure) {
  return LineShares(report.definitions, heap.stacks, [&](const StackShare& share) {
    return share.kind == static_cast<uint8_t>(figure);
  });
}

std::string FormatLines(const MemoryReport& report, const char* heading,
                        const std::vector<LineShare>& lines, size_t rows, size_t width) {
  if (lines.empty()) return "";
  std::vector<GridColumn> columns = {
      {heading, {}, true, 2}, {"About", {}, false, 1}, {"Mostly", {}, true}};
  for (size_t i = 0; i < std::min(rows, lines.size()); ++i) {
    const LineShare& line = lines[i];
    AddRow(columns,
           {line.location.empty() ? "(no Python)" : ToPrintable(WithoutFolders(line.location)),
            FormatBytes(static_cast<uint64_t>(line.bytes)),
            ToPrintable(DescribeInnerFrames(report.definitions, line.stack))});
  }
  return LayOutGrid(std::move(columns), width).text;
}

std::string FormatChart(const ProcessHistory& history, Nanos start, size_t width) {
  // Libraries lie at the bottom, since they change least.
  std::vector<PartName> order(kParts.begin(), kParts.end());
  std::stable_partition(order.begin(), order.end(),
                        [](auto& name) { return name.part == Part::kFiles; });
  std::vector<ChartLayer> layers;
  layers.reserve(order.size());
  for (const PartName& name : order) layers.push_back({name.letter, std::string(name.words)});
  std::vector<ChartPoint> points;
  for (const HostMemory& sample : history.samples) {
    ChartPoint& point = points.emplace_back(ChartPoint{sample.time - start});
    for (const PartName& name : order) point.bytes.push_back(sample.breakdown.pss[name.part]);
  }
  return FormatStackedChart(layers, points, width);
}

std::string FormatHeap(const MemoryReport& report, const HeapUsage& heap, size_t rows,
                       size_t width) {
  return Wrap(fmt::format("malloc, without tensors{}: {} in {}, {} freed. {} live, and at most {}",
                          heap.is_partial ? " (some blocks were missed)" : "",
                          FormatBytes(heap.allocated_bytes),
                          FormatCountOf(heap.allocations, "block"), FormatCount(heap.frees),
                          FormatBytes(heap.live_bytes), FormatBytes(heap.peak_bytes)),
              width) +
         FormatLines(report, "Live blocks made at", HeapLines(report, heap, HeapFigure::kLive),
                     rows, width);
}

void WriteLines(JsonWriter& json, const std::vector<LineShare>& lines, size_t rows) {
  json.Array([&] {
    for (size_t i = 0; i < std::min(rows, lines.size()); ++i) {
      json.Object([&] {
        json.Member("location", lines[i].location);
        json.Member("bytes", static_cast<uint64_t>(lines[i].bytes));
      });
    }
  });
}

void WriteHeap(JsonWriter& json, const MemoryReport& report, const HeapUsage& heap, size_t rows) {
  json.Member("allocations", heap.allocations);
  json.Member("frees", heap.frees);
  json.Member("allocated_bytes", heap.allocated_bytes);
  json.Member("live_bytes", heap.live_bytes);
  json.Member("peak_bytes", heap.peak_bytes);
  json.Member("is_partial", heap.is_partial);
  WriteLines(json.Key("allocated_by_line"), HeapLines(report, heap, HeapFigure::kAllocated), rows);
  WriteLines(json.Key("live_by_line"), HeapLines(report, heap, HeapFigure::kLive), rows);
  WriteLines(json.Key("peak_by_line"), HeapLines(report, heap, HeapFigure::kPeak), rows);
}

}  // namespace

std::string FormatBreakdown(const Breakdown& breakdown, const Breakdown* earlier, size_t width) {
  std::vector<GridColumn> columns = {{"Part", {}, true, 3}, {"PSS", {}, false, 2}, {"Share"}};
  if (earlier != nullptr) columns.push_back({"Change", {}, false, 1});
  const auto total = static_cast<double>(TotalOf(breakdown.pss));
  for (const PartName& name : kParts) {
    const uint64_t bytes = breakdown.pss[name.part];
    AddRow(columns, {std::string(name.words), FormatBytes(bytes),
                     FormatPercent(static_cast<double>(bytes), total),
                     earlier != nullptr ? FormatChange(earlier->pss[name.part], bytes) : ""});
  }
  std::string text = LayOutGrid(std::move(columns), width).text;
  if (breakdown.swapped_bytes > 0)
    text += Wrap(FormatBytes(breakdown.swapped_bytes) + " more is swapped out.", width);
  if (!breakdown.allocator.empty()) {
    text += Wrap(fmt::format("The job uses {}, whose heap cannot be walked, and so is unexplained.",
                             ToPrintable(breakdown.allocator)),
                 width);
  }
  return text;
}

void WriteBreakdown(JsonWriter& json, const Breakdown& breakdown) {
  json.Member("pss_bytes", TotalOf(breakdown.pss));
  json.Key("breakdown").Object([&] {
    for (const PartName& name : kParts) json.Member(name.key, breakdown.pss[name.part]);
  });
  json.Member("rss_bytes", TotalOf(breakdown.rss));
  json.Member("inherited_bytes", breakdown.inherited_bytes);
  json.Member("swapped_bytes", breakdown.swapped_bytes);
  json.Member("autograd_nodes", breakdown.nodes);
  json.Member("allocator", breakdown.allocator.empty() ? "glibc" : breakdown.allocator);
}

std::string FormatHostHeading(const ProcessHistory& history, size_t width) {
  if (history.samples.empty()) return Wrap(fmt::format("PID {}", history.process.pid), width);
  return Wrap(
      fmt::format("Resident memory (PSS) of PID {}: {} at first, and {} after {}",
                  history.process.pid, FormatBytes(TotalOf(history.samples.front().breakdown.pss)),
                  FormatBytes(TotalOf(history.samples.back().breakdown.pss)),
                  FormatDuration(history.samples.back().time - history.samples.front().time)),
      width);
}

std::string FormatHostHistory(const MemoryReport& report, const ProcessHistory& history,
                              size_t rows, size_t width) {
  const std::vector<HostMemory>& samples = history.samples;
  std::string text;
  if (samples.size() > 1) text += FormatChart(history, report.start(), width);
  if (!samples.empty())
    text += FormatBreakdown(samples.back().breakdown, &samples.front().breakdown, width);
  text += FormatLines(report, "New pages came in at", ResidentLines(report, history), rows, width);
  return history.heap ? text + FormatHeap(report, *history.heap, rows, width) : text;
}

void WriteHostHistory(JsonWriter& json, const MemoryReport& report, const ProcessHistory& history,
                      size_t rows) {
  json.Member("pid", history.process.pid);
  json.Member("command", history.process.command);
  if (!history.samples.empty()) WriteBreakdown(json, history.samples.back().breakdown);
  json.Key("timeline").Array([&] {
    for (const HostMemory& sample : history.samples) {
      json.Object([&] {
        json.Member("time_ns", sample.time - report.start());
        WriteBreakdown(json, sample.breakdown);
      });
    }
  });
  WriteLines(json.Key("resident_by_line"), ResidentLines(report, history), rows);
  if (history.heap) json.Key("heap").Object([&] { WriteHeap(json, report, *history.heap, rows); });
  if (!history.kill) return;
  json.Key("out_of_memory").Object([&] {
    json.Member("time_ns", history.kill->time - report.start());
    json.Member("cgroup", history.kill->limit.cgroup);
    json.Member("limit_bytes", history.kill->limit.bytes);
  });
}

}  // namespace torchtrace
