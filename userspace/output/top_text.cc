#include "output/top_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "output/grid.h"

namespace torchtrace {
namespace {

std::string Size(std::optional<int64_t> bytes) {
  if (!bytes) return "";
  return (*bytes < 0 ? "-" : "") + FormatBytes(static_cast<uint64_t>(std::abs(*bytes)));
}

std::string Rate(std::optional<double> rate) {
  if (!rate) return "";
  const int64_t bytes = std::llround(*rate);
  return bytes == 0 ? "0" : fmt::format("{}{}/s", bytes > 0 ? "+" : "", Size(bytes));
}

std::string NameCell(const TopRow& row) {
  constexpr size_t kDeepest = 16;
  constexpr size_t kNameWidth = 50;
  std::string cell(std::min(row.depth, kDeepest), ' ');
  cell += !row.has_children ? "  " : row.open ? "- " : "+ ";
  if (row.process != nullptr) cell += fmt::format("{} ", row.process->reading.pid);
  cell += Shorten(ToPrintable(row.name), kNameWidth);
  if (row.process != nullptr && row.process->reading.has_libtorch) cell += " [torch]";
  return cell;
}

std::vector<std::string> CellsOf(const TopRow& row) {
  const auto kind = [&](int64_t MemoryKinds::*member) {
    return row.sum != nullptr && row.sum->read > 0 ? Size(row.sum->kinds.*member) : "";
  };
  const ProcessReading* process = row.process != nullptr ? &row.process->reading : nullptr;
  const CgroupUsage* cgroup = row.cgroup;
  return {NameCell(row),
          row.bytes ? Size(row.bytes) : "?",
          row.bytes ? Rate(row.rate) : "",
          process != nullptr && process->kinds ? Size(process->kinds->resident()) : "",
          kind(&MemoryKinds::anonymous),
          kind(&MemoryKinds::shared),
          kind(&MemoryKinds::files),
          kind(&MemoryKinds::page_tables),
          kind(&MemoryKinds::swap),
          process != nullptr ? Size(process->rss) : "",
          cgroup != nullptr && cgroup->reading.charged ? Size(cgroup->reading.held) : "",
          cgroup != nullptr ? Size(cgroup->limit) : "",
          row.time_left ? FormatLongTime(*row.time_left) : ""};
}

}  // namespace

std::string FormatTopSummary(const MachineUsage& usage, size_t width) {
  const SystemMemory& system = usage.system;
  std::string used = fmt::format(
      "Used {} of {}, {} unexplained.", Size(system.used()), Size(system.total),
      FormatPercent(static_cast<double>(usage.unexplained()), static_cast<double>(system.used())));
  if (system.swap_total > 0) {
    used += fmt::format(" Swap {} of {}.", Size(system.swap_total - system.swap_free),
                        Size(system.swap_total));
  }
  std::string available = fmt::format("Available {}, unavailable {}", Size(system.available),
                                      Size(system.unavailable()));
  if (usage.rate) available += ", growth " + Rate(usage.rate);
  if (usage.time_left)
    available += fmt::format(", {} left", FormatLongTime(usage.time_left.value_or(0)));
  return Wrap(used, width) + Wrap(available + '.', width);
}

std::string FormatTopTable(std::span<const TopRow> rows, TopOrder order, size_t width) {
  // What a name needs beside the figures, which the grid alone would not leave it.
  constexpr size_t kNameRoom = 32;
  constexpr size_t kGutter = 2;
  const bool any_unread = std::ranges::any_of(rows, [](const TopRow& row) { return !row.bytes; });
  const auto rank = [&](TopOrder key, int usual) { return key == order ? 18 : usual; };
  std::vector<GridColumn> columns = {
      {.heading = "Name", .is_text = true, .priority = 20},
      {.heading = "Total", .priority = 19},
      {.heading = "Growth", .priority = 17},
      {.heading = "Own", .priority = 8},
      {.heading = "Anonymous", .priority = rank(TopOrder::kAnonymous, 11)},
      {.heading = "Shared", .priority = rank(TopOrder::kShared, 10)},
      {.heading = "Files", .priority = rank(TopOrder::kFiles, 9)},
      {.heading = "Tables", .priority = 6},
      {.heading = "Swap", .priority = rank(TopOrder::kSwap, 7)},
      {.heading = "RSS", .priority = any_unread ? 15 : 5},
      {.heading = "Held", .priority = 13},
      {.heading = "Limit", .priority = 14},
      {.heading = "Left", .priority = 16}};
  for (const TopRow& row : rows) AddRow(columns, CellsOf(row));
  // Figures get the room of their longest form, or the columns would jump at every reading.
  size_t needed = kNameRoom;
  for (GridColumn& column : std::span(columns).subspan(1)) {
    const size_t room = column.heading == "Growth" ? 13 : column.heading == "Left" ? 6 : 10;
    column.heading = fmt::format("{:>{}}", column.heading, room);
    needed += kGutter + room;
  }
  while (needed > width && columns.size() > 4) {
    const auto least = std::ranges::min_element(columns, {}, &GridColumn::priority);
    needed -= kGutter + least->heading.size();
    columns.erase(least);
  }
  return LayOutGrid(std::move(columns), width).text;
}

std::string SnapshotHint(const MachineUsage& usage, const ProcessUsage* chosen) {
  const ProcessReading* best = nullptr;
  for (const ProcessUsage& process : usage.processes) {
    const ProcessReading& reading = process.reading;
    if (reading.has_libtorch && (best == nullptr || reading.rss > best->rss)) best = &reading;
  }
  if (chosen != nullptr && chosen->reading.has_libtorch) best = &chosen->reading;
  if (best == nullptr) return "";
  return fmt::format("[torch] has libtorch. For its tensors: torchtrace snapshot -p {}", best->pid);
}

std::string FormatTopText(const MachineUsage& usage, TopOrder order, size_t width) {
  const std::string hint = SnapshotHint(usage);
  return FormatTopSummary(usage, width) +
         FormatTopTable(TopRows(usage, order, {.all_open = true}), order, width) +
         (hint.empty() ? "" : Wrap(hint, width));
}

}  // namespace torchtrace
