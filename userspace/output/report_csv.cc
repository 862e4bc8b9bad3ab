#include "output/report_csv.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "output/folded.h"

namespace torchtrace {
namespace {

// A spreadsheet runs a cell that starts like a formula, even a quoted one. An apostrophe stops it.
std::string TextCell(std::string_view bytes) {
  const std::string text = ToPrintable(bytes);
  const size_t first = text.find_first_not_of(' ');
  const bool is_formula = first != std::string::npos && first == text.find_first_of("=+-@");
  return fmt::format("\"{}{}\"", is_formula ? "'" : "",
                     absl::StrReplaceAll(text, {{"\"", "\"\""}}));
}

struct Cells {
  void Text(std::string_view heading, std::string_view text) {
    headings.push_back(heading);
    values.push_back(TextCell(text));
  }
  void Number(std::string_view heading, auto number) {
    headings.push_back(heading);
    values.push_back(fmt::to_string(number));
  }

  std::vector<std::string_view> headings;
  std::vector<std::string> values;
};

void AddGroup(Cells& cells, const OpRow& row, const Grouping& grouping) {
  if (grouping.shapes) {
    cells.Text("input_shapes", row.shapes ? FormatShapes(*row.shapes) : "?");
    cells.Text("input_dtypes", fmt::to_string(fmt::join(row.dtypes, ";")));
  }
  if (grouping.stack_depth > 0) {
    std::vector<std::string> frames;
    frames.reserve(row.stack.size());
    for (const SourceLine& line : row.stack) frames.push_back(ToListedFrame(line.Frame()));
    cells.Text("stack", fmt::to_string(fmt::join(frames, ";")));
  }
  if (grouping.module) cells.Text("module", row.module);
  if (grouping.process || grouping.thread) cells.Number("pid", row.pid);
  if (grouping.thread) {
    cells.Number("tid", row.tid);
    cells.Text("thread", row.thread);
  }
}

Cells CellsOf(const OpRow& row, const Grouping& grouping, bool with_gpu) {
  Cells cells;
  cells.Text("name", row.name);
  cells.Number("count", row.count);
  cells.Number("self_cpu_ns", row.self.time);
  cells.Number("cpu_ns", row.total.time);
  cells.Number("allocated_bytes", row.total.allocated_bytes);
  cells.Number("self_allocated_bytes", row.self.allocated_bytes);
  cells.Number("freed_bytes", row.total.freed_bytes);
  cells.Number("self_freed_bytes", row.self.freed_bytes);
  cells.Number("exceptions", row.exceptions);
  cells.Number("flops", row.total.flops);
  cells.Number("flops_per_second", fmt::format("{:.0f}", row.FlopsPerSecond()));
  cells.Text("location", row.top_line ? row.top_line->Location() : "");
  AddGroup(cells, row, grouping);
  if (!with_gpu) return cells;
  cells.Number("self_gpu_ns", row.self.gpu.time);
  cells.Number("gpu_ns", row.total.gpu.time);
  cells.Number("gpu_allocated_bytes", row.total.gpu.allocated_bytes);
  cells.Number("self_gpu_allocated_bytes", row.self.gpu.allocated_bytes);
  cells.Number("gpu_freed_bytes", row.total.gpu.freed_bytes);
  cells.Number("launches", row.total.gpu.launches);
  cells.Number("gpu_wait_ns", row.total.gpu.wait);
  return cells;
}

}  // namespace

void WriteReportCsv(const Report& report, const ReportView& view, ByteStream& out) {
  const bool with_gpu = report.GpuTotal() != GpuUsage{};
  out.Write(fmt::format("{}\n", fmt::join(CellsOf({}, report.grouping, with_gpu).headings, ",")));
  for (const OpRow& row : view.Select(report.ops))
    out.Write(fmt::format("{}\n", fmt::join(CellsOf(row, report.grouping, with_gpu).values, ",")));
}

}  // namespace torchtrace
