#include "output/report_json.h"

#include "output/json_writer.h"

namespace torchtrace {
namespace {

constexpr int kSchema = 1;

void WriteRow(JsonWriter& json, const OpRow& row) {
  json.Object([&] {
    json.Member("name", row.name);
    json.Member("count", row.count);
    json.Member("self_cpu_ns", row.self.time);
    json.Member("cpu_ns", row.total.time);
    // No source records GPU time. Readers of schema 1 count on the fields all the same.
    json.Member("self_gpu_ns", 0);
    json.Member("gpu_ns", 0);
    json.Member("allocated_bytes", row.total.allocated_bytes);
    json.Member("self_allocated_bytes", row.self.allocated_bytes);
    json.Member("freed_bytes", row.total.freed_bytes);
    json.Member("self_freed_bytes", row.self.freed_bytes);
    json.Member("exceptions", row.exceptions);
  });
}

void WriteRows(JsonWriter& json, std::string_view key, const std::vector<OpRow>& rows) {
  json.Key(key).Array([&] {
    for (const OpRow& row : rows) WriteRow(json, row);
  });
}

void WriteProcess(JsonWriter& json, const ProcessSummary& process) {
  json.Object([&] {
    json.Member("pid", process.pid);
    json.Member("command", process.command);
    json.Member("traced_ns", process.time.traced);
    json.Member("untraced_ns", process.time.untraced);
    json.Member("outside_ops_ns", process.time.outside_ops);
  });
}

}  // namespace

std::string FormatReportJson(const Report& report, const ReportView& view) {
  const Coverage& coverage = report.coverage;
  JsonWriter json;
  json.Object([&] {
    json.Member("schema", kSchema);
    json.Member("coverage", coverage.TracedShare());
    json.Member("estimated", report.estimated);
    json.Member("overhead", coverage.overhead);
    json.Member("lost_events", coverage.lost_events);
    json.Member("duration_ns", coverage.duration);
    json.Key("steps").Object([&] { json.Member("count", 0); });
    WriteRows(json, "ops", view.Select(report.ops));
    WriteRows(json, "partial_ops", ReportView{.sort_by = view.sort_by}.Select(report.partial_ops));
    json.Key("outside_ops").Object([&] {
      json.Member("cpu_ns", report.outside_ops.time);
      json.Member("allocated_bytes", report.outside_ops.allocated_bytes);
      json.Member("freed_bytes", report.outside_ops.freed_bytes);
    });
    json.Member("unsized_frees", coverage.unsized_frees);
    json.Key("processes").Array([&] {
      for (const ProcessSummary& process : coverage.processes) WriteProcess(json, process);
    });
    json.Key("warnings").Array([&] {
      for (const std::string& warning : coverage.warnings) json.Value(warning);
    });
    json.Key("findings").Array([] {});
  });
  return json.Take() + '\n';
}

}  // namespace torchtrace
