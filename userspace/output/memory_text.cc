#include "output/memory_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/growth.h"
#include "base/text.h"
#include "output/finding_output.h"
#include "output/host_output.h"
#include "output/report_table.h"
#include "output/report_view.h"
#include "output/stacked_chart.h"
#include "output/tensor_text.h"

namespace torchtrace {
namespace {

std::string FormatFindingsOrNone(const MemoryReport& report, size_t width) {
  const std::vector<Finding>& findings = report.findings;
  const bool has_trend = std::any_of(report.hosts.begin(), report.hosts.end(), [](auto& history) {
    return history.samples.size() >= kFewestLevels;
  });
  if (findings.empty()) {
    return Wrap(has_trend ? "Findings: none. Nothing grows steadily."
                          : "Findings: none, but the recording is too short to show slow growth. "
                            "Record for 15 s or more.",
                width);
  }
  return FormatFindings(findings, width);
}

std::string FormatTimeline(const DeviceMemory& device, Nanos start, size_t width) {
  // What lasts lies at the bottom.
  constexpr std::array<std::pair<Category, char>, kCategoryCount> kLayers = {
      {{Category::kParameter, 'P'},
       {Category::kOptimizerState, 'O'},
       {Category::kUnknown, '?'},
       {Category::kInput, 'I'},
       {Category::kGradient, 'G'},
       {Category::kActivation, 'A'},
       {Category::kAutogradDetail, 'D'},
       {Category::kTemporary, 'T'}}};
  std::vector<ChartLayer> layers;
  layers.reserve(kLayers.size());
  for (const auto& [category, letter] : kLayers)
    layers.push_back({letter, Words(NameOf(category))});
  std::vector<ChartPoint> points;
  for (const TimelinePoint& point : device.timeline) {
    ChartPoint& shown = points.emplace_back(ChartPoint{point.moment.time - start});
    for (const auto& [category, letter] : kLayers) shown.bytes.push_back(point.bytes[category]);
  }
  return FormatStackedChart(layers, points, width);
}

std::string FormatShares(const char* heading, const char* rest, const std::vector<Share>& shares,
                         uint64_t total, size_t rows, size_t width) {
  if (shares.size() == 1 && shares[0].name.empty()) return "";
  std::vector<GridColumn> columns = {
      {heading, {}, true, 3}, {"Bytes", {}, false, 2}, {"Share", {}, false, 1}, {"Storages"}};
  Share others;
  const auto add = [&](const std::string& name, const Share& share) {
    AddRow(columns, {name, FormatBytes(share.bytes),
                     FormatPercent(static_cast<double>(share.bytes), static_cast<double>(total)),
                     FormatCount(share.storages)});
  };
  for (size_t i = 0; i < shares.size(); ++i) {
    if (i < rows) {
      add(shares[i].name.empty() ? rest : ToPrintable(WithoutFolders(shares[i].name)), shares[i]);
    } else {
      others = {"", others.bytes + shares[i].bytes, others.storages + shares[i].storages};
    }
  }
  if (others.storages > 0) add(fmt::format("({} more)", FormatCount(shares.size() - rows)), others);
  return LayOutGrid(std::move(columns), width).text;
}

std::string FormatLevel(const Moment& moment) {
  return (moment.exact ? "" : "at least ") + FormatBytes(moment.bytes);
}

std::string FormatHeading(const DeviceMemory& device, Nanos start) {
  const Moment& peak = device.peak().moment;
  return fmt::format("Tensors of PID {} on {}: peak {}{} at {}; {} at the start, {} at the end{}",
                     device.process.pid, NameOf(device.device),
                     device.peak_is_lower_bound ? "at least " : "", FormatBytes(peak.bytes),
                     FormatDuration(peak.time - start), FormatLevel(device.timeline.front().moment),
                     FormatLevel(device.timeline.back().moment),
                     device.most_reserved > 0
                         ? fmt::format("; up to {} reserved", FormatBytes(device.most_reserved))
                         : "");
}

std::string FormatPeak(const MemoryReport& report, const DeviceMemory& device, size_t rows,
                       size_t width) {
  const uint64_t total = device.peak().moment.bytes;
  if (total == 0) return "";
  return "At the peak:\n" + FormatCategoryTable(device.peak().bytes, width) +
         FormatShares("Module", "(in no module)", report.ByModule(device.at_peak), total, rows,
                      width) +
         FormatShares("Made at", "(not seen being made)", report.ByLine(device.at_peak), total,
                      rows, width) +
         FormatStorageTable(RowsOf(report, device.at_peak, rows), width);
}

std::string FormatPinned(const PinnedMemory& pinned, size_t rows, size_t width) {
  std::vector<Share> lines;
  lines.reserve(pinned.lines.size());
  for (const PinnedLine& line : pinned.lines)
    lines.push_back({line.location, line.bytes, line.blocks});
  return "\n" +
         Wrap(fmt::format(
                  "Host memory that PID {} pinned while it was traced: peak {}, {} at the end",
                  pinned.pid, FormatBytes(pinned.peak_bytes), FormatBytes(pinned.bytes)),
              width) +
         (lines.empty() ? ""
                        : FormatShares("Pinned at", "(no line)", lines, pinned.bytes, rows, width));
}

}  // namespace

std::string FormatMemoryText(const MemoryReport& report, size_t rows, size_t width) {
  std::string text =
      Wrap(FormatTitle(report.coverage), width) + FormatFindingsOrNone(report, width);
  // A job's workers and ranks are many and alike, so the first on each type of device stands for
  // them.
  std::set<uint8_t> shown_types;
  for (const DeviceMemory& device : report.devices) {
    if (device.peak().moment.bytes == 0 && &device != &report.devices.front()) continue;
    const bool in_full = shown_types.insert(device.device.type).second || rows == kUnlimited;
    text += (in_full ? "\n" : "") + Wrap(FormatHeading(device, report.start()), width);
    if (in_full)
      text +=
          FormatTimeline(device, report.start(), width) + FormatPeak(report, device, rows, width);
    if (device.refusals > 0)
      text += "When it ran out of memory:\n" +
              FormatStorageTable(RowsOf(report, device.at_refusal, rows), width);
  }
  for (const PinnedMemory& pinned : report.pinned) text += FormatPinned(pinned, rows, width);
  for (const ProcessHistory& history : report.hosts) {
    const bool in_full = rows == kUnlimited || &history == &report.hosts.front();
    text += (in_full ? "\n" : "") + FormatHostHeading(history, width);
    if (in_full) text += FormatHostHistory(report, history, rows, width);
  }
  if (rows != kUnlimited && (report.devices.size() > shown_types.size() || report.hosts.size() > 1))
    text += Wrap("--rows 0 shows every process in full.", width);
  if (report.devices.empty()) text += Wrap("The capture has no record of tensor memory.", width);
  if (std::any_of(report.devices.begin(), report.devices.end(),
                  [](const DeviceMemory& device) { return device.peak_is_lower_bound; })) {
    text += Wrap(
        "\"At least\": for a part of the time older tensors were not counted, since the job was "
        "traced in windows, events were lost, or there had been no census yet. --exact finds the "
        "peak.",
        width);
  }
  for (const std::string& warning : report.coverage.warnings)
    text += Wrap("Warning: " + ToPrintable(warning), width);
  return text;
}

}  // namespace torchtrace
