#include "output/report_json.h"

#include <array>

#include "output/finding_output.h"
#include "output/gpu_output.h"
#include "output/json_writer.h"
#include "output/rank_output.h"
#include "output/time_output.h"

namespace torchtrace {
namespace {

constexpr int kSchema = 1;

void WriteGroup(JsonWriter& json, const OpRow& row, const Grouping& grouping) {
  if (grouping.shapes) {
    WriteShapes(json.Key("input_shapes"), row.shapes);
    json.Key("input_dtypes").Array([&] {
      for (const std::string& dtype : row.dtypes) json.Value(dtype);
    });
  }
  if (grouping.stack_depth > 0) {
    json.Key("stack").Array([&] {
      for (const SourceLine& line : row.stack) json.Value(line.Frame());
    });
  }
  if (grouping.module) json.Member("module", row.module);
  if (grouping.process || grouping.thread) json.Member("pid", row.pid);
  if (grouping.thread) {
    json.Member("tid", row.tid);
    json.Member("thread", row.thread);
  }
}

void WriteRows(JsonWriter& json, std::string_view key, const std::vector<OpRow>& rows,
               const Grouping& grouping) {
  json.Key(key).Array([&] {
    for (const OpRow& row : rows) WriteRow(json, row, grouping);
  });
}

void WriteSteps(JsonWriter& json, const StepSummary& steps) {
  constexpr std::array kSources = {"step_on", "optimizer", "dataloader", "module"};
  json.Key("steps").Object([&] {
    json.Member("count", steps.count);
    if (steps.count == 0) return;
    json.Member("uncounted", steps.uncounted);
    json.Member("source", kSources.at(static_cast<size_t>(steps.source)));
    json.Member("marker", steps.marker);
    json.Member("median_ns", steps.median);
    json.Member("p95_ns", steps.p95);
    json.Member("slowest_ns", steps.slowest.duration());
    json.Member("slowest_step", steps.slowest.number);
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

void WriteRow(JsonWriter& json, const OpRow& row, const Grouping& grouping) {
  json.Object([&] {
    json.Member("name", row.name);
    json.Member("count", row.count);
    json.Member("self_cpu_ns", row.self.time);
    json.Member("cpu_ns", row.total.time);
    json.Member("self_gpu_ns", row.self.gpu.time);
    json.Member("gpu_ns", row.total.gpu.time);
    json.Member("allocated_bytes", row.total.allocated_bytes);
    json.Member("self_allocated_bytes", row.self.allocated_bytes);
    json.Member("freed_bytes", row.total.freed_bytes);
    json.Member("self_freed_bytes", row.self.freed_bytes);
    json.Member("gpu_allocated_bytes", row.total.gpu.allocated_bytes);
    json.Member("self_gpu_allocated_bytes", row.self.gpu.allocated_bytes);
    json.Member("gpu_freed_bytes", row.total.gpu.freed_bytes);
    json.Member("launches", row.total.gpu.launches);
    json.Member("gpu_wait_ns", row.total.gpu.wait);
    json.Member("pool_cpu_ns", row.pool_time);
    json.Member("sampled", row.is_sampled);
    json.Member("exceptions", row.exceptions);
    json.Member("flops", row.total.flops);
    json.Member("flops_per_second", row.FlopsPerSecond());
    json.Member("location", row.top_line ? row.top_line->Location() : "");
    WriteGroup(json, row, grouping);
  });
}

void WriteShapes(JsonWriter& json, const std::optional<Shapes>& shapes) {
  if (!shapes) return json.Null();
  json.Array([&] {
    for (const auto& shape : *shapes) {
      if (!shape) {
        json.Null();
        continue;
      }
      json.Array([&] {
        for (const int64_t size : *shape) json.Value(size);
      });
    }
  });
}

std::string FormatReportJson(const Report& report, const ReportView& view) {
  const Coverage& coverage = report.coverage;
  JsonWriter json;
  json.Object([&] {
    json.Member("schema", kSchema);
    json.Member("coverage", coverage.TracedShare());
    json.Member("estimated", report.estimated);
    json.Member("overhead", coverage.overhead);
    json.Key("budget");
    if (coverage.info.budget) {
      json.Value(*coverage.info.budget / 1e6);
    } else {
      json.Null();
    }
    json.Member("probe_ns", coverage.probe_time);
    json.Member("events", coverage.events);
    json.Member("samples", coverage.samples);
    json.Member("lost_events", coverage.lost_events);
    json.Member("duration_ns", coverage.duration);
    WriteSteps(json, report.steps);
    WriteRows(json, "ops", view.Select(report.ops), report.grouping);
    WriteRows(json, "partial_ops", ReportView{.sort_by = view.sort_by}.Select(report.partial_ops),
              report.grouping);
    json.Key("outside_ops").Object([&] {
      json.Member("cpu_ns", report.outside_ops.time);
      json.Member("allocated_bytes", report.outside_ops.allocated_bytes);
      json.Member("freed_bytes", report.outside_ops.freed_bytes);
      json.Member("gpu_allocated_bytes", report.outside_ops.gpu.allocated_bytes);
      json.Member("gpu_freed_bytes", report.outside_ops.gpu.freed_bytes);
    });
    WriteTime(json, report.time, view.rows);
    WriteGpu(json, report, view.rows);
    WriteRanks(json, report.ranks);
    json.Member("unsized_frees", coverage.unsized_frees);
    json.Key("processes").Array([&] {
      for (const ProcessSummary& process : coverage.processes) WriteProcess(json, process);
    });
    json.Key("warnings").Array([&] {
      for (const std::string& warning : coverage.warnings) json.Value(warning);
    });
    WriteFindings(json, report.findings, FindingSubject::kTime);
  });
  return json.Take() + '\n';
}

}  // namespace torchtrace
